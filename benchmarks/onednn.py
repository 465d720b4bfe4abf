"""Times PyTorch's wide kernels in a process of their own, since PyTorch has its own environment.

Run as a script with the arguments of `start`, it answers each line of input with one time.
"""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

PYTHON = Path(__file__).parents[1] / ".venv-torch/bin/python"
DTYPES = {"f32": "float32", "BF16": "bfloat16"}
# PyTorch keeps the memory that it frees, so that no page faults of its results are timed either.
ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}

Work = Callable[[], object]


@contextlib.contextmanager
def start(work: str, dtype: str, sizes: Sequence[int], clock: str) -> Iterator[Callable[[], float]]:
    """Gives a function that does one of `WORKS` once, and returns the seconds that it took."""
    command = [str(PYTHON), "-P", __file__, work, dtype, clock, *map(str, sizes)]
    pipe, env = subprocess.PIPE, os.environ | ALLOCATOR
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=env) as peer:

        def run() -> float:
            assert peer.stdin and peer.stdout
            print(file=peer.stdin, flush=True)
            if not (answer := peer.stdout.readline()):
                raise SystemExit(f"error: {PYTHON} could not time PyTorch; run `make setup-torch`")
            return float(answer)

        run()
        yield run


@contextlib.contextmanager
def start_each(work: str, sizes: Sequence[int], clock: str) -> Iterator[dict[str, Work]]:
    """A rival for each of `DTYPES`, or none if PyTorch is not set up."""
    with contextlib.ExitStack() as stack:
        yield {
            f"PyTorch {name}": stack.enter_context(start(work, dtype, sizes, clock))
            for name, dtype in DTYPES.items()
            if PYTHON.exists()
        }


def _product(dtype: Any, m: int, n: int, k: int) -> Work:
    import torch

    lhs, rhs = (torch.randn(rows, k, dtype=dtype) for rows in (m, n))
    result = lhs @ rhs.T
    return lambda: torch.mm(lhs, rhs.T, out=result)


def _differentiate(function: Callable[..., Any], dtype: Any, *shapes: Sequence[int]) -> Work:
    """Both passes. The last shape is the result's."""
    import torch

    inputs = [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes[:-1]]
    grad = torch.randn(shapes[-1], dtype=dtype)
    return lambda: torch.autograd.grad(function(*inputs), inputs, grad)


def _experts(dtype: Any, k: int, n: int, *loads: int) -> Work:
    import torch

    ends, m = torch.tensor(loads).cumsum(0, dtype=torch.int32), sum(loads)

    def multiply(x: Any, w: Any) -> Any:
        return torch._grouped_mm(x, w.mT, ends)

    return _differentiate(multiply, dtype, (m, k), (len(loads), n, k), (m, n))


def _attention(dtype: Any, tokens: int, heads: int, key_heads: int, size: int) -> Work:
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel

    @sdpa_kernel(SDPBackend.FLASH_ATTENTION)
    def attend(*qkv: Any) -> Any:
        sdpa = torch.nn.functional.scaled_dot_product_attention
        return sdpa(*qkv, is_causal=True, enable_gqa=True)

    shapes = [(1, count, tokens, size) for count in (heads, key_heads, key_heads, heads)]
    return _differentiate(attend, dtype, *shapes)


WORKS: dict[str, Callable[..., Work]] = {
    "product": _product,
    "experts": _experts,
    "attention": _attention,
}


def _serve(work: str, dtype: str, clock: str, *sizes: str) -> None:
    import torch

    run, now = WORKS[work](getattr(torch, dtype), *map(int, sizes)), getattr(time, clock)
    for _ in sys.stdin:
        # A first product wakes the threads, as the last one does in a loop. The rest take too
        # long for that to show.
        if work == "product":
            run()
        start = now()
        run()
        print(now() - start, flush=True)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
