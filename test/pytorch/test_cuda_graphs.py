"""What CUDA graphs need of delayed scaling, as far as a CPU shows it.

gpu_check/torch_graphs.py has the checks for a GPU.
"""

from unittest import mock

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

import fp8opt
import fp8opt.torch
from fp8opt.torch import _backend, _cells, _ops
from gpu_check import torch_graphs
from torch_models import Block, Stack, compile_fp8, get_scales, run_step

DELAYED = {"recipe": "delayed", "amax_history_len": 2}


class Recording(TorchDispatchMode):
    """Stands for a CUDA graph: a replay runs the same ops on the same tensors, and no Python."""

    def __init__(self):
        super().__init__()
        self.calls = []

    @classmethod
    def ignore_compile_internals(cls):
        return True

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        assert op is not torch.ops.aten._local_scalar_dense.default, "a capture cannot wait"
        if op in (_ops.read_scales, _ops.commit):
            with self:
                return (_ops._commit if op is _ops.commit else _ops._read_scales)(*args)
        result = op(*args, **kwargs or {})
        if not op.is_view:
            # Aliases, which keep their memory whatever autograd does to the tensors.
            self.calls.append(
                (op, *tree_map_only(torch.Tensor, torch.detach, (args, kwargs, result)))
            )
        return result

    def replay(self):
        for op, args, kwargs, result in self.calls:
            for old, new in zip(
                *map(tree_leaves, (result, op(*args, **kwargs or {}))), strict=True
            ):
                if old is not None:
                    old.copy_(new)


@pytest.mark.parametrize("target", ["cpu", pytest.param("portable", marks=pytest.mark.exhaustive)])
def test_a_replay_advances_the_state_also_after_a_reset_and_a_load(target):
    model, plain, batches = torch_graphs.make_models("cpu")
    x = batches[0].clone()
    for each in model, plain:
        torch_graphs.compile_blocks(each, {"target": target})
        torch_graphs.run(each, x)
    model.zero_grad()
    with Recording() as recording:
        torch_graphs.step(model, x)
    torch_graphs.run(plain, x)

    def replay(batch):
        x.copy_(batch)
        recording.replay()

    torch_graphs.compare_steps(model, plain, batches, replay)


def list_addresses(model):
    cells = [cell for p in model.parameters() for cell in _cells.get_record(p).cells.values()]
    return [row.get().data_ptr() for cell in cells for row in cell.rows.values()]


def test_state_never_moves(tmp_path):
    model, x = Stack(), torch.randn(8, 32)
    state = fp8opt.torch.State(model)
    run_step(compile_fp8(model.blocks[1], **DELAYED), x)
    run_step(compile_fp8(model, **DELAYED), x)
    addresses = list_addresses(model)
    assert len(set(addresses)) == 3 * 12
    state.save(tmp_path / "scales")
    with torch.inference_mode():
        compile_fp8(model, recipe="delayed")(x)
    state.reset()
    run_step(compile_fp8(model.blocks[1], recipe="delayed", amax_history_len=5), x)
    state.load(tmp_path / "scales")
    assert list_addresses(model) == addresses


def test_a_state_that_evaluation_made_can_be_trained():
    model, x = Block(), torch.randn(8, 32)
    compiled = compile_fp8(model, **DELAYED)
    with torch.inference_mode():
        compiled(x)
    run_step(compiled, x)
    assert len(get_scales(model)) == 6


def test_inductor_may_record_both_graphs_whole(monkeypatch):
    seen, compile_fx = [], _backend.compile_fx

    def note(graph, inputs, **options):
        seen.append((graph, options))
        return compile_fx.keywords["inner_compile"](graph, inputs)

    monkeypatch.setattr(
        _backend, "compile_fx", lambda *a, **k: compile_fx(*a, **k, inner_compile=note)
    )
    run_step(compile_fp8(Block(), **DELAYED, mode="reduce-overhead"), torch.randn(8, 32))
    assert len(seen) == 2
    for graph, options in seen:
        calls = [node for node in graph.graph.nodes if node.op == "call_function"]
        assert not [n for n in calls if torch.Tag.cudagraph_unsafe in getattr(n.target, "tags", ())]
        assert options["cudagraphs"].value
        # Inductor records again when a static input moves, and so once for each block.
        (ticket,) = {n.args[0] for n in calls if n.target in (_ops.read_scales, _ops.commit)}
        assert (
            graph.graph.find_nodes(op="placeholder").index(ticket) in options["static_input_idxs"]
        )


@pytest.mark.parametrize("mode", list(torch._inductor.list_mode_options()))
def test_each_mode_gives_inductor_its_options(mode, monkeypatch):
    compile_fx = mock.Mock(return_value=lambda x, _: [x + 1])
    monkeypatch.setattr(_backend, "compile_fx", compile_fx)
    for arguments in {"mode": mode}, {"options": {"mode": mode, "recipe": "delayed"}}:
        compile_fx.reset_mock()
        torch.compile(lambda x: x + 1, backend="fp8", **arguments)(torch.ones(2))
        patches = compile_fx.call_args.kwargs["config_patches"]
        assert patches.items() >= torch._inductor.list_mode_options(mode).items()


def test_what_a_replay_would_get_wrong_is_refused(monkeypatch):
    x, observed = torch.randn(8, 32), compile_fp8(Block(), **DELAYED, stats=True)
    run_step(observed, x)
    monkeypatch.setattr(_cells, "is_capturing", lambda _: True)
    with pytest.raises(fp8opt.Error, match="stats=True cannot be captured"):
        run_step(observed, x)
    with pytest.raises(fp8opt.Error, match=r"first call .* run it before the capture"):
        run_step(compile_fp8(Block(), **DELAYED, stats=True), x)


@pytest.mark.inductor
@pytest.mark.exhaustive
def test_reduce_overhead_changes_no_bit():
    torch_graphs.check_reduce_overhead("cpu")
