"""Models in plain JAX, for the many ways in which a weight reaches its product."""

import jax
import jax.numpy as jnp
import numpy as np

from models.common import (
    BATCH,
    HEADS,
    HIDDEN,
    SEQ,
    VOCAB,
    WIDTH,
    Model,
    cross_entropy,
    features,
    mean_square,
    normal,
    rms_norm,
    tokens,
    trained,
    weights,
)

UP, DOWN, SQUARE = (WIDTH, HIDDEN), (HIDDEN, WIDTH), (WIDTH, WIDTH)


def mlp_loss(params, x):
    return mean_square(jnp.tanh(x @ params["up"]) @ params["down"])


def mlp():
    return Model(mlp_loss, weights(up=UP, down=DOWN), (features(),), {"up": "fw", "down": "fdw"})


def weights_on_the_left():
    """Samples are columns, so the float input is on the right, where a weight usually is."""

    def loss(params, x):
        return mean_square(params["down"] @ jnp.tanh(params["up"] @ x))

    sites = {"up": "fw", "down": "fdw"}
    return Model(loss, weights(up=DOWN, down=UP), (normal("x", WIDTH, SEQ),), sites)


def weights_on_the_left_evaluated():
    def apply(params, x):
        return params["down"] @ jnp.tanh(params["up"] @ x)

    model = weights_on_the_left()
    return Model(apply, model.params, model.inputs, {"up": "f", "down": "f"}, optimizer=None)


def all_square():
    """Shapes tell nothing here."""

    def loss(params, x):
        return mean_square(params["c"].T @ jnp.tanh(jnp.tanh(x @ params["a"]) @ params["b"].T))

    params = weights(a=SQUARE, b=SQUARE, c=SQUARE)
    return Model(loss, params, (normal("x", *SQUARE),), {"a": "fw", **trained("b", "c")})


def einsums():
    def loss(params, ids):
        x = params["embed"][ids]
        q, k, v = jnp.einsum("cndh,btd->cbtnh", params["qkv"], x)
        scores = jax.nn.softmax(jnp.einsum("btnh,bsnh->bnts", q, k) / 4)
        x = x + jnp.einsum("btnh,nhd->btd", jnp.einsum("bnts,bsnh->btnh", scores, v), params["out"])
        gate, up = jnp.einsum("btd,gfd->gbtf", rms_norm(x), params["gating"])
        x = x + jnp.einsum("df,btf->btd", params["down"], jax.nn.gelu(gate) * up)
        return mean_square(x)

    params = weights(
        embed=(VOCAB, WIDTH),
        qkv=(3, HEADS, WIDTH, 16),
        out=(HEADS, 16, WIDTH),
        gating=(2, HIDDEN, WIDTH),
        down=UP,
    )
    return Model(loss, params, (tokens(),), trained("qkv", "out", "gating", "down"), activations=6)


def tied_head():
    def loss(params, ids):
        x = jnp.tanh(params["embed"][ids] @ params["mix"])
        return cross_entropy(x @ params["embed"].T, ids)

    params = weights(embed=(VOCAB, WIDTH), mix=SQUARE)
    return Model(loss, params, (tokens(),), trained("mix", "embed"))


def tied_one_hot():
    """The two uses of the table contract different axes, as a product and its dgrad do."""

    def loss(params, ids):
        x = jnp.tanh(jax.nn.one_hot(ids, VOCAB) @ params["embed"] @ params["mix"])
        return cross_entropy(x @ params["embed"].T, ids)

    params = weights(embed=(VOCAB, WIDTH), mix=SQUARE)
    return Model(loss, params, (tokens(),), {"embed": "fw", **trained("mix", "embed#2")})


def tied_autoencoder():
    def loss(params, x):
        code = jnp.tanh(jnp.tanh(x @ params["first"]) @ params["w"])
        return mean_square(code @ params["w"].T - x)

    sites = {"first": "fw", **trained("w", "w#2")}
    return Model(loss, weights(first=SQUARE, w=UP), (features(),), sites)


def shared_layer():
    layer = jax.jit(lambda x, w: jnp.tanh(x @ w))

    def loss(params, x):
        for name in "a", "b", "b", "a":
            x = layer(x, params[name])
        return mean_square(x)

    sites = {"a": "fw", **trained("b", "b#2", "a#2")}
    return Model(loss, weights(a=SQUARE, b=SQUARE), (features(),), sites)


def two_towers():
    def loss(params, left, right):
        def encode(x):
            return rms_norm(jnp.tanh(x @ params["up"]) @ params["down"])

        return cross_entropy(encode(left) @ encode(right).T / 8, jnp.arange(SEQ))

    inputs = normal("left", SEQ, WIDTH), normal("right", SEQ, WIDTH)
    sites = {"up": "fw", "up#2": "fw", **trained("down", "down#2")}
    return Model(loss, weights(up=UP, down=DOWN), inputs, sites, activations=3)


def computed_weights():
    def loss(params, x):
        x = jnp.tanh(x @ params["first"])
        x = jnp.tanh(x @ (params["scaled"] * 1.5))
        unit = params["unit"] / jnp.linalg.norm(params["unit"], axis=0, keepdims=True)
        x = jnp.tanh(x @ (unit * params["gain"]))
        x = jnp.tanh(x @ jnp.where(np.tri(WIDTH, dtype=bool), params["masked"], 0))
        return mean_square(x @ jnp.concatenate([params["left"], params["right"]], 1))

    params = weights(first=SQUARE, scaled=SQUARE, unit=SQUARE, masked=SQUARE, left=UP, right=UP)
    params["gain"] = 1 + normal("gain", WIDTH, scale=0.1)
    sites = {"first": "fw", **trained("scaled", "unit", "masked", "left")}
    return Model(loss, params, (features(),), sites)


def split_weight():
    """One parameter holds two weights side by side."""

    def loss(params, x):
        x = jnp.tanh(x @ params["first"])
        gate, up = jnp.split(params["both"], 2, axis=1)
        return mean_square(jax.nn.silu(x @ gate) * (x @ up))

    params = weights(first=SQUARE, both=(WIDTH, 2 * HIDDEN))
    return Model(loss, params, (features(),), {"first": "fw", **trained("both", "both#2")})


def _adapters():
    return weights(up_a=(WIDTH, 16), up_b=(16, HIDDEN), down_a=(HIDDEN, 16), down_b=(16, WIDTH))


def lora_separate():
    def loss(adapters, base, x):
        def layer(x, name):
            return x @ base[name] + 2 * (x @ adapters[f"{name}_a"]) @ adapters[f"{name}_b"]

        return mean_square(layer(jnp.tanh(layer(x, "up")), "down"))

    sites = {"up": "f", "up_a": "fw", "down": "fd", **trained("up_b", "down_a", "down_b")}
    return Model(loss, _adapters(), (weights(up=UP, down=DOWN), features()), sites)


def lora_merged():
    """The products that build a weight, and their gradients, involve no token."""

    def loss(adapters, base, x):
        merged = {n: base[n] + 2 * adapters[f"{n}_a"] @ adapters[f"{n}_b"] for n in base}
        return mlp_loss(merged, x)

    inputs = weights(up=UP, down=DOWN), features()
    return Model(loss, _adapters(), inputs, {"up": "fw", "down": "fdw"}, others=6)


def frozen_constants():
    frozen = weights(middle=SQUARE)["middle"]

    def loss(params, x):
        return mean_square(jnp.tanh(jnp.tanh(x @ params["first"]) @ frozen) @ params["last"])

    sites = {"first": "fw", "const0": "fd", "last": "fdw"}
    return Model(loss, weights(first=SQUARE, last=UP), (features(),), sites)


def stopped_gradient():
    def loss(params, x):
        x = jnp.tanh(jnp.tanh(x @ params["first"]) @ jax.lax.stop_gradient(params["frozen"]))
        return mean_square(x @ params["last"])

    params = weights(first=SQUARE, frozen=SQUARE, last=UP)
    return Model(loss, params, (features(),), {"first": "fw", "frozen": "fd", "last": "fdw"})


def per_example():
    """Written for one vector, and mapped over the rest."""

    def loss(params, x):
        apply = jax.vmap(jax.vmap(lambda v: params["down"] @ jnp.tanh(params["up"] @ v)))
        return mean_square(apply(x))

    return Model(loss, weights(up=DOWN, down=UP), (features(),), {"up": "fw", "down": "fdw"})


def ensemble():
    def loss(params, x):
        return jax.vmap(mlp_loss, (0, None))(params, x).mean()

    params = weights(up=(3, *UP), down=(3, *DOWN))
    return Model(loss, params, (features(),), {"up": "fw", "down": "fdw"})


def hand_written_backward():
    @jax.custom_vjp
    def linear(x, w):
        return x @ w

    def backward(saved, g):
        x, w = saved
        return g @ w.T, x.reshape(-1, x.shape[-1]).T @ g.reshape(-1, g.shape[-1])

    linear.defvjp(lambda x, w: (x @ w, (x, w)), backward)

    def loss(params, x):
        return mean_square(linear(jnp.tanh(linear(x, params["up"])), params["down"]))

    return Model(loss, weights(up=UP, down=DOWN), (features(),), trained("up", "down"))


def graph_network():
    """The adjacency matrix looks just like a frozen weight, so the user names the weights."""

    def loss(params, adjacency, x):
        x = jnp.tanh(adjacency @ (x @ params["up"]))
        return mean_square(adjacency @ (x @ params["down"]))

    inputs = normal("adjacency", SEQ, SEQ, scale=0.2), normal("x", SEQ, WIDTH)
    return Model(
        loss,
        weights(up=UP, down=DOWN),
        inputs,
        {"up": "fw", "down": "fdw"},
        activations=4,
        options={"weights": [0, 1]},
    )


def rnn():
    def loss(params, x):
        def cell(h, x):
            h = jnp.tanh(x @ params["input"] + h @ params["hidden"])
            return h, h

        _, states = jax.lax.scan(cell, jnp.zeros((SEQ, HIDDEN)), x)
        return mean_square(states @ params["head"])

    params = weights(input=UP, hidden=(HIDDEN, HIDDEN), head=DOWN)
    sites = {"input": "fw", **trained("hidden", "head")}
    return Model(loss, params, (normal("x", 5, SEQ, WIDTH),), sites)


def chunked_loss():
    """The head runs on a slice of the tokens at a time, and is recomputed."""

    def loss(params, x, labels):
        x = jnp.tanh(x @ params["up"])
        chunk = jax.checkpoint(lambda pair: cross_entropy(pair[0] @ params["head"], pair[1]))
        return jax.lax.map(chunk, (x, labels)).mean()

    params = weights(up=UP, head=(HIDDEN, VOCAB))
    return Model(loss, params, (features(), tokens()), {"up": "fw", "head": "frdw"})


def _decode_one(params, cache, x, position):
    def heads(name):
        return (x @ params[name]).reshape(BATCH, 1, HEADS, -1)

    cache = {
        name: jax.lax.dynamic_update_slice_in_dim(cache[name], heads(name), position, 1)
        for name in cache
    }
    scores = jnp.einsum("bqnh,bsnh->bnqs", heads("q"), cache["k"]) / 4
    scores = jax.nn.softmax(jnp.where(jnp.arange(SEQ) <= position, scores, -1e9))
    attended = jnp.einsum("bnqs,bsnh->bqnh", scores, cache["v"]).reshape(BATCH, WIDTH)
    return rms_norm(x + attended @ params["o"]), cache


def _decoder(function, *inputs):
    cache = {name: normal(f"cache_{name}", BATCH, SEQ, HEADS, 16) for name in "kv"}
    params = weights(q=SQUARE, k=SQUARE, v=SQUARE, o=SQUARE)
    inputs = cache, normal("x", BATCH, WIDTH), *inputs
    return Model(function, params, inputs, trained(*"qkvo", roles="f"), 2, optimizer=None)


def decoding():
    return _decoder(_decode_one, np.int32(7))


def decoding_in_a_while_loop():
    def generate(params, cache, x, end):
        def body(carry):
            x, cache, position = carry
            return *_decode_one(params, cache, x, position), position + 1

        return jax.lax.while_loop(lambda carry: carry[2] < end, body, (x, cache, 4))[:2]

    return _decoder(generate, np.int32(7))


def decoding_with_a_read_only_cache():
    """Cross-attention only reads its keys and values, as a layer does its weight."""

    def attend(params, cache, x):
        q = (x @ params["q"]).reshape(BATCH, HEADS, -1)
        scores = jax.nn.softmax(jnp.einsum("bnh,bsnh->bns", q, cache["k"]) / 4)
        return jnp.einsum("bns,bsnh->bnh", scores, cache["v"]).reshape(BATCH, -1) @ params["o"]

    model = _decoder(attend)
    model.sites = trained("q", "o", roles="f")
    return model


MODELS = [
    mlp,
    weights_on_the_left,
    weights_on_the_left_evaluated,
    all_square,
    einsums,
    tied_head,
    tied_one_hot,
    tied_autoencoder,
    shared_layer,
    two_towers,
    computed_weights,
    split_weight,
    lora_separate,
    lora_merged,
    frozen_constants,
    stopped_gradient,
    per_example,
    ensemble,
    hand_written_backward,
    graph_network,
    rnn,
    chunked_loss,
    decoding,
    decoding_in_a_while_loop,
    decoding_with_a_read_only_cache,
]
