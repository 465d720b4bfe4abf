"""Models in Flax's two styles."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from models.common import (
    BATCH,
    HEADS,
    HIDDEN,
    LAYERS,
    SEQ,
    VOCAB,
    WIDTH,
    Model,
    cross_entropy,
    features,
    fill,
    mean_square,
    normal,
    tokens,
    trained,
)

bf16 = jnp.bfloat16
PROJECTIONS = "query", "key", "value", "out"


class Block(nn.Module):
    @nn.compact
    def __call__(self, x, memory=None):
        def attention(name):
            return nn.MultiHeadDotProductAttention(HEADS, dtype=bf16, name=name)

        x = x + attention("self")(nn.LayerNorm(dtype=bf16)(x))
        if memory is not None:
            x = x + attention("cross")(nn.LayerNorm(dtype=bf16)(x), memory)
        hidden = nn.gelu(nn.Dense(HIDDEN, dtype=bf16, name="up")(nn.LayerNorm(dtype=bf16)(x)))
        return x + nn.Dense(WIDTH, dtype=bf16, name="down")(hidden), None


def _block_sites(prefix, attentions=("self",), roles="fdw"):
    names = [*(f"{a}/{p}" for a in attentions for p in PROJECTIONS), "up", "down"]
    return trained(*(f"{prefix}/{name}/kernel" for name in names), roles=roles)


def _from_linen(module, inputs, loss, sites, **counts):
    params = fill(jax.eval_shape(module.init, jax.random.key(0), *inputs)["params"])
    return Model(
        lambda params, *inputs: loss(module.apply({"params": params}, *inputs)),
        params,
        inputs,
        sites,
        **counts,
    )


def vit():
    class ViT(nn.Module):
        @nn.compact
        def __call__(self, images):
            x = nn.Conv(WIDTH, (4, 4), (4, 4), dtype=bf16)(images).reshape(len(images), -1, WIDTH)
            first = self.param("cls", nn.initializers.zeros, (1, 1, WIDTH)).astype(bf16)
            x = jnp.concatenate([jnp.tile(first, (len(x), 1, 1)), x], 1)
            x += self.param("position", nn.initializers.zeros, x.shape[1:]).astype(bf16)
            return nn.Dense(VOCAB, dtype=bf16, name="head")(Block(name="block")(x)[0][:, 0])

    sites = _block_sites("block") | trained("head/kernel")
    images = normal("images", 6, 16, 16, 3)
    return _from_linen(
        ViT(), (images,), lambda y: cross_entropy(y, tokens(6)), sites, activations=6, others=2
    )


def encoder_decoder():
    class Translator(nn.Module):
        @nn.compact
        def __call__(self, source, target):
            embed = nn.Embed(VOCAB, WIDTH, dtype=bf16, name="embed")
            memory, _ = Block(name="encoder")(embed(source))
            return embed.attend(Block(name="decoder")(embed(target), memory)[0])

    sites = _block_sites("encoder") | _block_sites("decoder", ("self", "cross"))
    sites |= trained("embed/embedding")
    inputs = tokens(BATCH, 24), tokens()
    return _from_linen(
        Translator(), inputs, lambda y: cross_entropy(y, tokens()), sites, activations=18
    )


def _linen_stack(block, sites, activations):
    class Stack(nn.Module):
        @nn.compact
        def __call__(self, x):
            stack = nn.scan(
                block, variable_axes={"params": 1}, split_rngs={"params": True}, length=LAYERS
            )
            return stack(name="layers")(x.astype(bf16), None)[0]

    return _from_linen(Stack(), (features(),), mean_square, sites, activations=activations)


def linen_scan():
    """The layer axis is the second one, as in MaxText."""
    return _linen_stack(Block, _block_sites("layers"), 6)


def linen_scan_remat():
    sites = _block_sites("layers", roles="frdw") | trained("layers/down/kernel")
    return _linen_stack(nn.remat(Block, prevent_cse=False), sites, 8)


def linen_lstm():
    sites = trained(*(f"cell/i{gate}/kernel" for gate in "ifgo"), roles="fw")
    sites |= trained(*(f"cell/h{gate}/kernel" for gate in "ifgo"))

    class Recurrent(nn.Module):
        @nn.compact
        def __call__(self, x):
            return nn.RNN(nn.LSTMCell(HIDDEN, name="cell"))(x)

    return _from_linen(Recurrent(), (normal("x", SEQ, 4, WIDTH),), mean_square, sites)


def linen_decoding():
    module = nn.MultiHeadDotProductAttention(HEADS, decode=True)
    variables = jax.eval_shape(module.init, jax.random.key(0), features())
    cache = fill(variables["cache"]) | {"cache_index": np.int32(5)}

    def decode(params, cache, x):
        return module.apply({"params": params, "cache": cache}, x, mutable="cache")

    sites = trained(*(f"{name}/kernel" for name in PROJECTIONS), roles="f")
    inputs = cache, features()[:, :1]
    return Model(decode, fill(variables["params"]), inputs, sites, 2, optimizer=None)


class Layer(nnx.Module):
    def __init__(self, rngs):
        self.norm = nnx.RMSNorm(WIDTH, dtype=bf16, rngs=rngs)
        self.attention = nnx.MultiHeadAttention(HEADS, WIDTH, decode=False, dtype=bf16, rngs=rngs)
        self.gate, self.up = (nnx.Linear(WIDTH, HIDDEN, dtype=bf16, rngs=rngs) for _ in range(2))
        self.down = nnx.Einsum("btf,fd->btd", (HIDDEN, WIDTH), dtype=bf16, rngs=rngs)

    def __call__(self, x):
        x = x + self.attention(self.norm(x), mask=nnx.make_causal_mask(x[..., 0]))
        normalized = self.norm(x)
        return x + self.down(nnx.silu(self.gate(normalized)) * self.up(normalized))


def _layer_sites(prefix):
    names = [*(f"attention/{name}" for name in PROJECTIONS), "gate", "up", "down"]
    return trained(*(f"{prefix}{name}/kernel" for name in names))


def _from_nnx(create, apply, sites, **counts):
    graph, params = nnx.split(nnx.eval_shape(create))

    def loss(params, x):
        return mean_square(apply(nnx.merge(graph, params), x.astype(bf16)))

    return Model(loss, fill(params), (features(),), sites, **counts)


def nnx_sequential():
    def create():
        return nnx.Sequential(*(Layer(nnx.Rngs(0)) for _ in range(2)))

    sites = _layer_sites("layers/0/") | _layer_sites("layers/1/")
    return _from_nnx(create, lambda model, x: model(x), sites, activations=12)


def nnx_scan():
    def create():
        return nnx.vmap(lambda key: Layer(nnx.Rngs(key)))(jax.random.split(jax.random.key(0), 3))

    apply = nnx.scan(lambda layer, x: layer(x), in_axes=(0, nnx.Carry), out_axes=nnx.Carry)
    return _from_nnx(create, apply, _layer_sites(""), activations=6)


MODELS = [
    vit,
    encoder_decoder,
    linen_scan,
    linen_scan_remat,
    linen_lstm,
    linen_decoding,
    nnx_sequential,
    nnx_scan,
]
