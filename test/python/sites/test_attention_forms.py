"""Which attention is fused, with what masks, and what the report says of the rest."""

import re

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import graphs
import meshes
from layers import distance
from meshes import slow
from models.common import normal

BATCH, LENGTH, HEADS, HEAD = 2, 150, 4, 16
LENGTHS = np.int32([131, 17])
# Rounding leaves about 0.05 in the output, and 0.12 in a gradient.
TOLERANCES = 0.08, 0.16


def scores(q, k):
    return jnp.einsum("btnh,bsnh->bnts", q, k) * HEAD**-0.5


def mix(s, v):
    return jnp.einsum("bnts,bsnh->btnh", s, v)


def masked(q, k, v, mask, hidden=-1e30):
    return mix(jax.nn.softmax(jnp.where(mask, scores(q, k), hidden)), v)


def is_real(x, lengths):
    return jnp.arange(x.shape[1]) < lengths[:, None]


def tri(q):
    return jnp.tri(q.shape[1], dtype=bool)


def plain(q, k, v, lengths):
    return jax.nn.dot_product_attention(q, k, v)


def causal(q, k, v, lengths):
    return jax.nn.dot_product_attention(q, k, v, is_causal=True)


def window(q, k, v, lengths):
    return jax.nn.dot_product_attention(q, k, v, is_causal=True, local_window_size=(2, 0))


def two_sided_window(q, k, v, lengths):
    return jax.nn.dot_product_attention(q, k, v, local_window_size=(1, 3))


def padded_keys(q, k, v, lengths):
    return jax.nn.dot_product_attention(q, k, v, is_causal=True, key_value_seq_lengths=lengths)


def padded_both(q, k, v, lengths):
    return jax.nn.dot_product_attention(
        q, k, v, query_seq_lengths=lengths, key_value_seq_lengths=lengths
    )


def padded_on_the_left(q, k, v, lengths):
    """The first queries see no key, and so average them all."""
    return masked(q, k, v, tri(q) & ~is_real(k, lengths)[:, None, None], -1e9)


def constant_mask(q, k, v, lengths):
    return masked(q, k, v, np.tri(LENGTH, dtype=bool), -jnp.inf)


def prefix(q, k, v, lengths):
    return mix(jax.nn.softmax(scores(q, k), where=tri(q) | is_real(k, lengths)[:, None, None]), v)


def packed_documents(q, k, v, lengths):
    document = is_real(q, lengths)
    return masked(q, k, v, tri(q) & (document[:, None, :, None] == document[:, None, None]))


def alibi(q, k, v, lengths):
    slopes = 0.1 * jnp.arange(HEADS)[:, None, None] * jnp.arange(LENGTH)
    return mix(jax.nn.softmax(jnp.where(tri(q), scores(q, k) + slopes, -1e30)), v)


def added_mask(q, k, v, lengths):
    return mix(jax.nn.softmax(scores(q, k) + jnp.where(tri(q), 0, -1e4)), v)


def added_padding(q, k, v, lengths):
    mask = tri(q) & is_real(k, lengths)[:, None, None]
    return mix(jax.nn.softmax(scores(q, k) + jnp.where(mask, 0, -1e9)), v)


def added_to_whole_rows(q, k, v, lengths):
    """So small a mask swallows no score, and a row that it covers is as it was."""
    mask = tri(q) & ~is_real(k, lengths)[:, None, None]
    return mix(jax.nn.softmax(scores(q, k) + jnp.where(mask, 0, -1e4)), v)


def outweighed_penalty(q, k, v, lengths):
    """A constant feature raises the scores of the later keys by as much as the penalty."""
    is_late = jnp.arange(LENGTH) >= 75
    q, k = q.at[..., 0].set(8), k.at[..., 0].set(8.0 * is_late[:, None])
    return mix(jax.nn.softmax(scores(q, k) + jnp.where(is_late, -16, 0)), v)


def from_flax(q, k, v, lengths):
    real = is_real(q, lengths)
    mask = nn.combine_masks(nn.make_causal_mask(real), nn.make_attention_mask(real, real))
    return nn.dot_product_attention(q, k, v, mask=mask)


def fewer_queries(q, k, v, lengths):
    """The last queries, as after a cached prefix."""
    return masked(q[:, -40:], k, v, jnp.tri(40, LENGTH, LENGTH - 40, dtype=bool))


def both_passes(core):
    def step(q, k, v, lengths, dy):
        y, backward = jax.vjp(lambda *qkv: core(*map(jnp.negative, qkv), lengths), q, k, v)
        return y, backward(dy[:, : y.shape[1]])

    return step


def make_operands(kv_heads=HEADS, length=LENGTH, head=HEAD):
    q, k, v, dy = (
        normal(name, BATCH, length, kv_heads if name in "kv" else HEADS, head) for name in "qkvd"
    )
    return q, k, v, LENGTHS, dy


def list_outcomes(report):
    """True if fused, or else the reason."""
    products = [gemm for gemm in report["gemms"] if gemm["role"] == "activation"]
    return {gemm.get("fused") or gemm.get("unfused") for gemm in products}


def assert_near_wide(step, function, *arguments):
    output, grads = jax.tree.map(distance, step(*arguments), graphs.run_wide(function, *arguments))
    assert 5e-3 < output < TOLERANCES[0] and max(grads) < TOLERANCES[1], (output, grads)


@pytest.mark.parametrize(
    ("core", "kv_heads", "options"),
    [
        slow(plain, 4, {}),
        slow(causal, 1, {}),
        (window, 2, {}),
        slow(two_sided_window, 4, {"target": "portable"}),
        (padded_keys, 2, {"recipe": "delayed"}),
        slow(padded_both, 2, {"recipe": "mxfp8"}),
        (padded_on_the_left, 4, {}),
        slow(padded_on_the_left, 4, {"target": "portable"}),
        slow(constant_mask, 4, {}),
        (prefix, 4, {"recipe": "mxfp8"}),
        slow(packed_documents, 4, {}),
        slow(alibi, 4, {}),
        slow(added_mask, 4, {}),
        slow(added_padding, 4, {}),
        (added_to_whole_rows, 4, {}),
        (from_flax, 4, {}),
        slow(fewer_queries, 4, {}),
    ],
    ids=graphs.describe,
)
def test_each_mask(core, kv_heads, options):
    step = graphs.jit(both_passes(core), dpa=True, **{"target": "cpu", **options})
    assert_near_wide(step, both_passes(core), *make_operands(kv_heads))
    assert list_outcomes(step.report) == {True}


def test_a_penalty_that_scores_can_outweigh_is_no_mask():
    def attend(q, k, v, lengths, dy):
        return outweighed_penalty(q, k, -v, lengths)

    step = graphs.jit(attend, dpa=True, recipe="mxfp8", target="cpu")
    assert (
        distance(step(*make_operands()), graphs.run_wide(attend, *make_operands())) < TOLERANCES[0]
    )
    assert list_outcomes(step.report) == {True}


def test_the_tolerance_tells_a_window_from_one_that_is_a_key_wider():
    q, k, v, lengths, _ = make_operands()
    wider = jax.nn.dot_product_attention(q, k, v, is_causal=True, local_window_size=(3, 0))
    assert distance(wider, window(q, k, v, lengths)) > 3 * TOLERANCES[0]


@pytest.mark.parametrize(
    "core",
    [
        plain,
        causal,
        window,
        padded_keys,
        padded_both,
        padded_on_the_left,
        added_mask,
        from_flax,
    ],
)
def test_nothing_grows_with_the_square_of_the_length(core):
    source = graphs.export(both_passes(core), *make_operands())
    module = graphs.run_tool(source, dpa=True, target="dialect")[0]
    square = re.compile(rf"tensor<[\dx]*{LENGTH}x[\dx]*{LENGTH}x\w+>")
    assert square.search(source) and not square.findall(module)


def dropout(q, k, v, lengths):
    s = jax.nn.softmax(scores(q, k))
    return mix(jnp.where(jax.random.bernoulli(jax.random.key(0), 0.9, s.shape), s / 0.9, 0), v)


def capped(q, k, v, lengths):
    return mix(jax.nn.softmax(30 * jnp.tanh(scores(q, k) / 30)), v)


def with_sinks(q, k, v, lengths):
    """As in GPT-OSS, one more score takes a share of the softmax, and has no value."""
    sinks = 5 + q[..., :1].swapaxes(1, 2)
    return mix(jax.nn.softmax(jnp.concatenate([scores(q, k), sinks], -1))[..., :-1], v)


def half_stopped(q, k, v, lengths):
    s = jax.nn.softmax(scores(q, k))
    return mix(0.5 * s + 0.5 * jax.lax.stop_gradient(s), v)


def trained_bias(q, k, v, lengths):
    return mix(jax.nn.softmax(scores(q, k) + k[0, :, 0, 0]), v)


def one_query(q, k, v, lengths):
    return plain(q[:, :1], k, v, lengths)


def returns_probabilities(q, k, v, lengths, dy):
    s = jax.nn.softmax(scores(-q, -k))
    return mix(s, -v), s


def two_backward_passes(q, k, v, lengths, dy):
    _, backward = jax.vjp(lambda *qkv: plain(*map(jnp.negative, qkv), lengths), q, k, v)
    return backward(dy), backward(jnp.sin(dy))


def assert_refused(report, reason):
    (found,) = list_outcomes(report)
    assert re.search(reason, str(found))
    assert sum(f"writes out its scores, since {found}" in note for note in report["notes"]) == 1
    assert all(gemm["converted"] for gemm in report["gemms"] if gemm["role"] == "activation")


@pytest.mark.parametrize(
    ("function", "head", "reason"),
    [
        (both_passes(dropout), HEAD, "as with dropout, a soft cap"),
        (both_passes(capped), HEAD, "as with dropout, a soft cap"),
        (both_passes(half_stopped), HEAD, "is not the gradient of its softmax"),
        (both_passes(trained_bias), HEAD, "another use, such as a result or a trained bias"),
        (returns_probabilities, HEAD, "another use, such as a result"),
        (both_passes(one_query), HEAD, "fewer than 8 queries"),
        (both_passes(plain), 272, "2 to 256 features"),
        (two_backward_passes, HEAD, "several backward passes"),
    ],
)
def test_the_report_says_why_it_is_not_fused(function, head, reason):
    source = graphs.export(function, *make_operands(head=head))
    assert_refused(graphs.report_of(source, dpa=True, target="dialect"), reason)


def test_attention_with_sinks_is_converted_but_not_fused():
    step = graphs.jit(both_passes(with_sinks), dpa=True, target="cpu")
    assert_near_wide(step, both_passes(with_sinks), *make_operands())
    assert_refused(step.report, "sink")
    source = graphs.export(lambda q, k, v, *_: with_sinks(-q, -k, -v, None), *make_operands())
    assert_refused(graphs.report_of(source, dpa=True, target="dialect"), "or a sink")


def test_a_loop_with_a_kept_layer_is_not_fused():
    def layers(params, x):
        def layer(x, w):
            return x + plain(*(x @ w[name] for name in "qkv"), None), None

        return jax.lax.scan(layer, x, params)[0]

    params = {name: normal(name, 3, HEAD, HEAD) for name in "qkv"}
    source = graphs.export(layers, params, make_operands()[0])
    report = graphs.report_of(source, dpa=True, keep_first=1, target="dialect")
    assert_refused(report, "some of the layers of its loop stay wide")


@pytest.mark.parametrize("is_manual", [True, slow(False)])
def test_on_several_devices_it_is_fused_in_a_shard_map(is_manual):
    mesh, function = meshes.make(data=2), both_passes(padded_keys)
    if is_manual:
        function = jax.shard_map(
            function, mesh=mesh, in_specs=jax.P("data"), out_specs=jax.P("data")
        )
    step = graphs.jit(function, dpa=True)
    assert_near_wide(step, function, *meshes.put(make_operands(), mesh, "data"))
    if is_manual:
        assert list_outcomes(step.report) == {True}
    else:
        assert_refused(step.report, "automatic sharding, and not in a shard_map")


def test_the_variable_leaves_a_wide_backward_pass_fused(monkeypatch):
    monkeypatch.setenv("NVTE_FP8_DPA_BWD", "0")
    source = graphs.export(both_passes(causal), *make_operands())
    module, report, _ = graphs.run_tool(source, dpa=True, target="dialect")
    assert [gemm["converted"] for gemm in report["gemms"]] == [True] * 2 + [False] * 4
    assert graphs.reasons(report) == {"NVTE_FP8_DPA_BWD is 0"}
    assert re.search(r"fp8.attention_grad.*dp_type = bf16.*p_type = bf16", module)


@pytest.mark.parametrize("recipe", ["current", slow("mxfp8")])
def test_a_value_is_retrieved_from_32768_keys(recipe):
    """Each query matches one key. The others hold about half of the weight, and all add up."""
    keys, queries, head = 32768, 16, 64
    q, k, v = (
        normal(name, 1, n, 1, head) for name, n in zip("qkv", (queries, keys, keys), strict=True)
    )
    q *= 8 / np.linalg.norm(q, axis=-1, keepdims=True)
    places = np.linspace(0, keys - 1, queries).astype(int)
    k[:, places], v[:, places] = 1.4 * q, 0
    v[:, places, 0, np.arange(queries)] = 6
    v[..., -1] = 1

    def attend(q, k, v):
        return jax.nn.dot_product_attention(-q, -k, v * 2)[0, :, 0] / 2

    step = graphs.jit(attend, dpa=True, recipe=recipe, target="cpu")
    ours, wide = np.asarray(step(q, k, v)), np.asarray(graphs.run_wide(attend, q, k, v))
    assert list_outcomes(step.report) == {True}
    assert list(ours.argmax(-1)) == list(wide.argmax(-1)) == list(range(queries))
    assert 0.4 < np.diag(wide).mean() / 6 < 0.7
    np.testing.assert_allclose(np.diag(ours), np.diag(wide), rtol=0.15)
    # Lost small terms would show here, where the weights must add up to 1.
    np.testing.assert_allclose(ours[:, -1], 1, rtol=0.1)
