"""These tests run in PyTorch's own environment, which has no JAX."""

import functools

import pytest
import torch
from torch._functorch.aot_autograd import make_boxed_func

from fp8opt.torch import _backend, _small


def interpret(graph, _inputs, **_):
    graph.recompile()
    return make_boxed_func(graph.forward)


@pytest.fixture(autouse=True)
def compiler(request, monkeypatch, tmp_path_factory):
    """Inductor traces, rewrites and partitions each graph. Generating its code takes far longer,
    so the graphs are interpreted, unless the test is marked `inductor`."""
    monkeypatch.setenv("FP8_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "cache"))
    torch.compiler.reset()
    torch.manual_seed(0)
    graphs = []

    def note_and_interpret(graph, inputs, **_):
        graphs.append(graph)
        return interpret(graph, inputs)

    if not request.node.get_closest_marker("inductor"):
        compile_fx = functools.partial(_backend.compile_fx, inner_compile=note_and_interpret)
        monkeypatch.setattr(_backend, "compile_fx", compile_fx)
        monkeypatch.setattr(_small, "compile_fx", lambda graph, _: graph.forward)
    return graphs
