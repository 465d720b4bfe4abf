"""The products that ours are timed beside: cuBLASLt in FP8 and cuBLAS in BF16, through PyTorch."""

import functools

import numpy as np

import reference


def _tensor(torch, device, array):
    if array.itemsize > 1:
        return torch.from_numpy(array).to(device)
    return torch.from_numpy(array.view(np.uint8)).to(device).view(getattr(torch, array.dtype.name))


def _laid_out(scales, block):
    """The scales of a [rows, K] operand, with the strides that `torch._scaled_mm` asks for.

    cuBLASLt reads MXFP8 scales in a swizzled order. Ours are not, which changes no timing.
    """
    if block == [1, 32]:
        return scales.flatten()
    return scales.t().contiguous().t() if block == [1, 128] else scales


def time_products(op, inputs, device, timer):
    """Each peer's seconds, or the reason why it cannot run this product."""
    try:
        import torch
    except ImportError as error:
        return {"cuBLASLt": f"no PyTorch: {error}"}

    def scaled_mm(lhs_scales, rhs_scales):
        lhs, rhs = (_tensor(torch, device, codes) for codes in inputs[::2])
        operands = lhs, rhs.t(), lhs_scales, rhs_scales.t()
        settings = {"out_dtype": torch.bfloat16, "use_fast_accum": "split_accumulator" not in op}
        return functools.partial(torch._scaled_mm, *operands, **settings)

    def same_scaling():
        blocks = op.get("lhs_block"), op.get("rhs_block")
        scales = (_tensor(torch, device, array) for array in inputs[1::2])
        return scaled_mm(*map(_laid_out, scales, blocks))

    def per_tensor():
        return scaled_mm(*2 * [torch.ones((), dtype=torch.float32, device=device)])

    def bf16():
        values = (reference.decode(c, "hif8") if c.dtype == np.int8 else c for c in inputs[::2])
        lhs, rhs = (_tensor(torch, device, array).to(torch.bfloat16) for array in values)
        return functools.partial(torch.mm, lhs, rhs.t())

    builders = {"cuBLASLt": same_scaling}
    if "lhs_block" in op:
        builders["cuBLASLt per tensor"] = per_tensor
    results = {}
    for name, build in (builders | {"BF16": bf16}).items():
        try:
            results[name] = timer(build())
        # Which scalings and formats exist depends on the card and on the versions.
        except (RuntimeError, ValueError) as error:
            results[name] = str(error).strip().partition("\n")[0][:80]
    return results
