"""Times PyTorch's BF16 product in a process of its own, since PyTorch has its own environment.

Run as a script with M, N, K and a clock's name, it answers each line of input with one time.
"""

import contextlib
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

PYTHON = Path(__file__).parents[1] / ".venv-torch/bin/python"


@contextlib.contextmanager
def product(shape: tuple[int, int, int], clock: str) -> Iterator[Callable[[], float]]:
    """Gives a function that multiplies once, and returns the seconds that it took."""
    command = [str(PYTHON), "-P", __file__, *map(str, shape), clock]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as peer:

        def run() -> float:
            assert peer.stdin and peer.stdout
            print(file=peer.stdin, flush=True)
            if not (answer := peer.stdout.readline()):
                raise SystemExit(f"error: {PYTHON} could not time PyTorch; run `make setup-torch`")
            return float(answer)

        run()
        yield run


def _serve(m: int, n: int, k: int, clock: Callable[[], float]) -> None:
    import torch

    lhs, rhs = (torch.randn(rows, k, dtype=torch.bfloat16) for rows in (m, n))
    result = lhs @ rhs.T
    for _ in sys.stdin:
        # The first product wakes the threads, as the last one does in a loop.
        torch.mm(lhs, rhs.T, out=result)
        start = clock()
        torch.mm(lhs, rhs.T, out=result)
        print(clock() - start, flush=True)


if __name__ == "__main__":
    _serve(int(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), getattr(time, sys.argv[4]))
