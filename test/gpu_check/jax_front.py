"""Small steps through `fp8opt.jit`, of the kinds that XLA is most likely to refuse."""

import warnings
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import fp8opt

from .compare import REFUSALS, Mismatch
from .jax_times import attention_step, expert_step


def _loss(w, x):
    y = jnp.tanh(x @ w["up"]) @ w["down"]
    # The gradient of a plain sum is a constant, which XLA may simplify a product with.
    return y.astype(jnp.float32).sum()


def _check(options, tokens=256, width=128, hidden=256, dtype="bfloat16", batch=(), frozen=False):
    rng = np.random.default_rng(0)
    shapes = {"up": (width, hidden), "down": (hidden, width)}
    w = {
        name: jnp.asarray(rng.normal(0, shape[0] ** -0.5, (*batch, *shape)), dtype)
        for name, shape in shapes.items()
    }
    x = jnp.asarray(rng.normal(0, 1, (*batch, tokens, width)), dtype)
    if frozen:
        function, arguments = (lambda x: jnp.tanh(x @ w["up"]) @ w["down"]), (x,)
    else:
        function, arguments = jax.grad(_loss, (0, 1)), (w, x)
    _compare(function, arguments, options)


def _check_experts(options, loads=(70, 0, 201, 1, 17), width=256, hidden=128):
    """The last rows belong to no expert."""
    rng, count = np.random.default_rng(0), len(loads)

    def draw(*shape, size=1):
        return jnp.asarray(rng.normal(0, size, shape), jnp.bfloat16)

    weights = {"gate_up": draw(count, width, 2 * hidden, size=width**-0.5)}
    weights["down"] = draw(count, hidden, width, size=hidden**-0.5)
    _compare(expert_step, (weights, draw(301, width), draw(301, width), jnp.array(loads)), options)


def _check_attention(options, tokens=301, width=64, by_cudnn=None, **settings):
    rng = np.random.default_rng(0)
    shapes = [(2, tokens, heads, width) for heads in (4, 2, 2, 4)]
    arguments = [jnp.asarray(rng.normal(size=shape), jnp.bfloat16) for shape in shapes]
    report = _compare(partial(attention_step, **settings), arguments, {"dpa": True, **options})
    libraries = [gemm.get("library") for gemm in report["gemms"]]
    if by_cudnn and "cuDNN" not in libraries[by_cudnn]:
        raise Mismatch(f"cuDNN was not called, but {libraries}")


def _check_long_sums(keys=32768):
    """Values with a mean, which a tensor core's own accumulator stops adding."""
    rng = np.random.default_rng(0)
    q, k, v = (rng.normal(size=(1, count, 1, 128)) for count in (128, keys, keys))
    arguments = [jnp.asarray(x, jnp.bfloat16) for x in (0.3 * q, k, v + 2)]
    _compare(attention_step, arguments, {"dpa": True}, most=0.05)


def _compare(function, arguments, options, most=0.2):
    step = fp8opt.jit(function, **{"min_size": 0, "strict": True, **options})
    with warnings.catch_warnings():
        warnings.filterwarnings("error", REFUSALS)
        results = [step(*arguments) for _ in range(2)][-1]
    for pair in zip(*map(jax.tree.leaves, (results, jax.jit(function)(*arguments))), strict=True):
        ours, wide = (np.asarray(array, np.float32) for array in pair)
        if not 0 < (drift := np.linalg.norm(ours - wide) / np.linalg.norm(wide)) < most:
            raise Mismatch(f"a result is {drift:.1%} off the wide one")
    return step.report


def list_checks():
    shapes = {
        "odd": {"tokens": 301, "width": 203, "hidden": 135},
        "one row": {"tokens": 1},
        "experts in f32": {"batch": (3,), "dtype": "float32"},
        "f16": {"dtype": "float16"},
        "constant weights": {"frozen": True},
    }
    settings = [
        {"recipe": "current"},
        {"recipe": "rowwise"},
        {"recipe": "current", "target": "portable"},
    ]
    checks = [(options, name) for options in settings for name in shapes]
    checks += [
        ({"recipe": "blockwise"}, "odd"),
        ({"recipe": "blockwise", "target": "portable"}, "odd"),
    ]
    checks += [({"recipe": "current", "format": "e5m2", "target": "portable"}, "odd")]
    masks = {
        "causal": {"is_causal": True},
        "wide heads": {"tokens": 512, "width": 128},
        "window": {"is_causal": True, "local_window_size": (40, 0)},
        "padded": {"key_value_seq_lengths": np.array([301, 77], np.int32)},
    }
    # With scales for rows, attention has a wide backward pass on every card.
    backward = {"recipe": "rowwise"}
    # The calls for sm_100 run on sm_90 too, where few keys hide their short sums.
    forward = {"gpu": "sm_100", "target": "portable"}
    return [
        *(
            (", ".join([*options.values(), name]), partial(_check, options, **shapes[name]))
            for options, name in checks
        ),
        *(
            (f"{recipe}, ragged_dot", partial(_check_experts, {"recipe": recipe}))
            for recipe in ("delayed", "current", "rowwise", "blockwise", "mxfp8")
        ),
        *((f"{name} attention", partial(_check_attention, {}, **masks[name])) for name in masks),
        ("delayed attention", partial(_check_attention, {"recipe": "delayed"})),
        ("attention over many keys", _check_long_sums),
        *(
            (
                f"{name} attention, by cuDNN {options}",
                partial(_check_attention, options, by_cudnn=passes, **masks[name]),
            )
            for options, passes, names in [
                (backward, slice(2, None), ["causal", "wide heads", "window"]),
                (forward, slice(2), ["causal", "wide heads"]),
            ]
            for name in names
        ),
    ]
