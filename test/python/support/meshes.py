"""Meshes of host devices, and the collectives that XLA compiles for them."""

import math
import re
from typing import NamedTuple

import jax
import numpy as np
import pytest
from jax.sharding import AxisType

_KINDS = "all-reduce|all-gather|reduce-scatter|all-to-all|collective-permute"
_COLLECTIVE = re.compile(rf" = (.*?) ({_KINDS})(?:-start)?\(")


def slow(*values):
    """A case for `make accept`."""
    return pytest.param(*values, marks=pytest.mark.exhaustive)


def make(axis_type=AxisType.Auto, **sizes):
    devices = np.reshape(jax.devices()[: math.prod(sizes.values())], tuple(sizes.values()))
    return jax.sharding.Mesh(devices, tuple(sizes), axis_types=(axis_type,) * len(sizes))


def put(tree, mesh, *axes):
    return jax.device_put(tree, jax.NamedSharding(mesh, jax.P(*axes)))


class Sent(NamedTuple):
    """One array that a collective receives. XLA may join several in one op."""

    kind: str
    dtype: str
    size: int
    in_entry: bool


def list_sent(step, *arguments):
    sent, in_entry = [], False
    for line in step.lower(*arguments).compile().as_text().splitlines():
        if line.endswith("{") and not line.startswith(" "):
            in_entry = line.startswith("ENTRY")
        if match := _COLLECTIVE.search(line):
            for dtype, shape in re.findall(r"(\w+)\[([\d,]*)\]", match[1]):
                size = math.prod(int(n) for n in shape.split(",") if n)
                sent.append(Sent(match[2], dtype, size, in_entry))
    return sorted(sent)


def count_bytes(step, *arguments):
    """Those that the collectives of `step` receive."""
    sent = list_sent(step, *arguments)
    return sum(each.size * int(re.search(r"\d+", each.dtype)[0]) // 8 for each in sent)


def list_added(step, function, *arguments):
    """What `step` sends beyond what `function` does under jax.jit."""
    added = list_sent(step, *arguments)
    for each in list_sent(jax.jit(function), *arguments):
        added.remove(each)
    return added
