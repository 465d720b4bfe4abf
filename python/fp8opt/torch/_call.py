"""The call of a model that `fp8opt.torch.compile` has compiled, while it runs."""

import contextlib
import dataclasses
import itertools
import threading
from collections.abc import Iterator
from typing import Any

from torch import nn

_THREAD = threading.local()
NUMBERS = itertools.count(1)


@dataclasses.dataclass(eq=False)
class Call:
    # The whole model, also where only a part of it was called.
    model: nn.Module
    # What stands for one use of `compile`.
    compilation: Any
    is_training: bool
    number: int = dataclasses.field(default_factory=NUMBERS.__next__)
    # The graphs that have run, in order.
    graphs: list[int] = dataclasses.field(default_factory=list)


def get_current() -> Call | None:
    return getattr(_THREAD, "call", None)


@contextlib.contextmanager
def enter(call: Call) -> Iterator[None]:
    outer, _THREAD.call = get_current(), call
    try:
        yield
    finally:
        _THREAD.call = outer
