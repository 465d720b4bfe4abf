"""Delayed scaling inside CUDA graphs: each step must equal the same step without them.

It needs a GPU, and only torch and fp8opt. Each check raises on failure.
"""

import copy
import tempfile
from pathlib import Path
from unittest import mock

import torch
from torch import nn
from torch._dynamo.utils import counters

import fp8opt.torch
from fp8opt.torch._backend import compile_graph
from fp8opt.torch._binding import Binding

# With a short history, each step's amax shows in the next scale.
OPTIONS = {"recipe": "delayed", "amax_history_len": 2, "min_size": 0}
SIZES = (1, 3, 0.5, 2, 9, 0.2, 0.1, 4)
ROWS, WIDTH = 128, 256


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = nn.Linear(WIDTH, 2 * WIDTH, bias=False)
        self.down = nn.Linear(2 * WIDTH, WIDTH, bias=False)

    def forward(self, x):
        return x + self.down(torch.relu(self.up(x)))


def make_models(device):
    """Two equal models, and batches for them."""
    torch.compiler.reset()
    torch.manual_seed(0)
    model = nn.Sequential(Block(), Block()).to(device, torch.bfloat16)
    batches = [size * torch.randn(ROWS, WIDTH).to(device, torch.bfloat16) for size in SIZES]
    return model, copy.deepcopy(model), batches


def compile_blocks(model, options):
    """The blocks share one graph, and each must still have its own state."""
    for block in model:
        block.compile(backend=compile_graph, options=OPTIONS | options)


def step(model, x):
    model(x.detach().requires_grad_()).float().square().sum().backward()


def run(model, x):
    model.zero_grad()
    step(model, x)


def _compare(model, plain, when):
    ours, expected = (fp8opt.torch.State(each).scales() for each in (model, plain))
    if len(expected) != 12:
        raise AssertionError(f"{when}: expected 12 scales without graphs, but got {expected}")
    if ours != expected:
        raise AssertionError(f"{when}: the scales are {ours}, but without graphs {expected}")
    for (name, a), b in zip(model.named_parameters(), plain.parameters(), strict=True):
        if not b.grad.any() or not torch.equal(a.grad, b.grad):
            error = float((a.grad - b.grad).float().norm() / b.grad.float().norm())
            raise AssertionError(f"{when}: the gradient of {name} differs by {error:.3g}")


def compare_steps(model, plain, batches, run_in_graphs):
    """Also across a reset and a load, which must write where the graphs read."""

    def compare(some, phase):
        for index, x in enumerate(some):
            before = states[0].scales()
            run(plain, x)
            run_in_graphs(x)
            if states[0].scales() == before and index == 1:
                raise AssertionError(f"{phase} {index}: a larger batch changed no scale")
            _compare(model, plain, f"{phase} {index}")

    states = [fp8opt.torch.State(each) for each in (model, plain)]
    compare(batches, "step")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "scales.safetensors")
        states[1].save(path)
        for state in states:
            state.reset()
        compare(batches[:3], "after a reset, step")
        for state in states:
            state.load(path)
        compare(batches[:3], "after a load, step")


def check_captured_step(**options):
    """A whole step in a graph that the user captures."""
    model, plain, batches = make_models("cuda")
    for each in model, plain:
        compile_blocks(each, options)
    x, side = batches[0].clone(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            run(model, x)
            run(plain, x)
    torch.cuda.current_stream().wait_stream(side)

    graph = torch.cuda.CUDAGraph()
    model.zero_grad()
    with torch.cuda.graph(graph):
        step(model, x)

    def replay(batch):
        x.copy_(batch)
        graph.replay()

    compare_steps(model, plain, batches, replay)


def check_reduce_overhead(device="cuda", **options):
    """The graphs that Inductor records. On the CPU it records none."""
    model, plain, batches = make_models(device)
    compile_blocks(model, {**options, "mode": "reduce-overhead"})
    compile_blocks(plain, options)
    skips = counters["inductor"]["cudagraph_skips"]

    def run_marked(x):
        torch.compiler.cudagraph_mark_step_begin()
        run(model, x)

    compare_steps(model, plain, batches, run_marked)
    if device == "cpu":
        return
    if counters["inductor"]["cudagraph_skips"] != skips:
        raise AssertionError("Inductor skipped CUDA graphs; TORCH_LOGS=perf_hints says why")
    # A replay runs no Python, so each call of the update is one that no graph holds.
    commit, calls = Binding.commit, []
    with mock.patch.object(Binding, "commit", lambda *args: calls.append(commit(*args))):
        run_marked(batches[0])
    if calls:
        raise AssertionError(f"{len(calls)} updates of the state ran outside a CUDA graph")
