"""Weights that JAX holds as codes and scales, and a checkpoint's weights in that form."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from fp8opt._extras import require
from fp8opt._runtime import PathLike

_BYTES = {"F8_E4M3": jnp.float8_e4m3fn, "F8_E8M0": jnp.float8_e8m0fnu}


@functools.partial(
    jax.tree_util.register_dataclass, data_fields=["value", "scale"], meta_fields=["block", "dtype"]
)
@dataclasses.dataclass(frozen=True, eq=False)
class Quantized:
    """A matrix, or a stack of them, that stands for `value * scale` in `dtype`.

    `block` has the rows and columns that share a scale, where 0 is all. A function under
    `fp8opt.jit` sees the wide array, and its products take the codes as they are.
    """

    # A site's name leaves out this field's, as it does for a Flax variable.
    value: Any
    scale: Any
    block: tuple[int, int] = (0, 0)
    dtype: Any = jnp.float32

    def widen(self) -> jax.Array:
        def multiply(codes: jax.Array, scale: jax.Array, rows: int, cols: int) -> jax.Array:
            scale = scale.astype(jnp.float32)
            for axis, extent in (-2, rows), (-1, cols):
                if extent > 1:
                    repeated = jnp.repeat(scale, extent, axis)
                    scale = jax.lax.slice_in_dim(repeated, 0, codes.shape[axis], axis=axis)
            return (codes.astype(jnp.float32) * scale).astype(self.dtype)

        rows, cols = self.block
        has_one = not rows and not cols and self.value.ndim == 2
        scale = jnp.reshape(self.scale, ()) if has_one else self.scale
        dequantize = jax.lax.composite(multiply, "fp8.dequantize")
        return dequantize(self.value, scale, rows=rows, cols=cols)


def _is_quantized(leaf: Any) -> bool:
    return isinstance(leaf, Quantized)


def has_any(tree: Any) -> bool:
    return any(map(_is_quantized, jax.tree.leaves(tree, is_leaf=_is_quantized)))


def widen_arguments(function: Callable[..., Any]) -> Callable[..., Any]:
    def widen(tree: Any) -> Any:
        if not has_any(tree):
            return tree
        return jax.tree.map(
            lambda x: x.widen() if _is_quantized(x) else x, tree, is_leaf=_is_quantized
        )

    @functools.wraps(function)
    def widening(*args: Any, **kwargs: Any) -> Any:
        return function(*map(widen, args), **{name: widen(x) for name, x in kwargs.items()})

    return widening


def _make_reader(checkpoint: Any) -> Callable[[str], np.ndarray]:
    """safetensors gives NumPy no 8-bit floats, so this takes their bytes, each once."""
    import safetensors

    load = functools.cache(lambda file: dict(safetensors.deserialize(file.read_bytes())))

    def read(name: str) -> np.ndarray:
        file, dtype, shape = checkpoint.headers[name]
        if dtype not in _BYTES:
            return checkpoint.read(name)
        return np.frombuffer(load(file).pop(name)["data"], _BYTES[dtype]).reshape(shape)

    return read


def load_weights(
    source: PathLike, *, dtype: Any = None, revision: str | None = None
) -> dict[str, Any]:
    """The tensors of a Hugging Face checkpoint by their names, with `Quantized` for those in FP8.

    `source` is a folder or a model of the hub. `dtype` is that of the wide floats, and by default
    the checkpoint's.
    """
    require("safetensors", "fp8opt.load_weights")
    from fp8opt._checkpoint import reader

    checkpoint = reader.Checkpoint(source, "np", revision)
    config, tensors, read = checkpoint.config, dict[str, Any](), _make_reader(checkpoint)
    for name in checkpoint.plain:
        array = jnp.asarray(read(name))
        is_float = jnp.issubdtype(array.dtype, jnp.floating)
        tensors[name] = array.astype(dtype) if dtype and is_float else array
    wide = jnp.dtype(dtype or config.get("dtype") or config.get("torch_dtype") or jnp.float32)
    for name, weight in checkpoint.weights.items():
        codes, scale, block = read(name), read(weight.scale), weight.block
        scale = scale.reshape(reader.count_blocks(codes.shape, block))
        is_exponent = weight.scheme.has_exponents
        scale = scale.view(jnp.float8_e8m0fnu) if is_exponent else scale.astype(np.float32)
        numbers = scale.astype(np.float32)
        reader.check_scale(weight.scale, float(numbers.min()), float(numbers.max()))
        tensors[name] = Quantized(jnp.asarray(codes), jnp.asarray(scale), block, wide)
    return tensors
