"""fp8opt.torch.compile: no way of calling a model misses FP8, and the report lists every weight."""

import copy
import inspect
import io

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import fp8opt
import fp8opt.torch
from torch_models import Block, Stack, assert_agree, get_scales, make_twin, run_step

pytestmark = pytest.mark.filterwarnings("error:fp8opt")
NAMES = [f"blocks/{i}/{name}/weight" for i in (0, 1) for name in ("up", "down")]


def list_narrow(model, kind="training"):
    return [w["name"] for w in fp8opt.torch.report(model)["weights"] if w[kind]["converted"]]


@torch.compiler.disable
def call_hidden(block, x):
    return block(x)


def call_after_a_break(block, x):
    torch._dynamo.graph_break()
    return block(x)


@pytest.mark.parametrize(
    "call",
    [
        lambda block, x: block(x),
        call_hidden,
        call_after_a_break,
        torch.compiler.disable(lambda block, x: block.forward(x)),
        torch.compiler.disable(lambda block, x: x + block.down(block.up(x).relu())),
        torch.compiler.disable(lambda block, x: checkpoint(block, x, use_reentrant=False)),
        torch.compiler.disable(lambda block, x: checkpoint(block, x, use_reentrant=True)),
    ],
    ids=["plain", "hidden", "break", "forward", "leaves", "checkpoint", "reentrant"],
)
def test_every_way_to_reach_a_layer_is_fp8(call, capsys):
    model, options = Stack(), {"recipe": "delayed", "amax_history_len": 2}
    twin = make_twin(model, **options)
    model.call = call
    assert fp8opt.torch.compile(model, strict=True, **options) is model
    for size in 4, 1, 2:
        x = size * torch.randn(8, 32)
        assert_agree(run_step(model, x), run_step(twin, x))
        assert get_scales(model) == pytest.approx(get_scales(twin), rel=1e-5)
    assert list_narrow(model) == NAMES
    line = "fp8opt: 4 of 4 weights, 100% of the products' work, in FP8 for training\n"
    assert capsys.readouterr().out == line


def test_watching_the_first_step_costs_no_second_compilation(compiler):
    model = fp8opt.torch.compile(Stack(call_hidden))
    for _ in range(3):
        run_step(model, torch.randn(8, 32))
    assert len(compiler) == 2


def test_another_backend_around_the_model_leaves_it_in_fp8():
    model, x = Stack(), torch.randn(8, 32)
    twin = make_twin(model)
    outer = torch.compile(nn.Sequential(fp8opt.torch.compile(model)), backend="eager")
    assert_agree(run_step(outer, x), run_step(twin, x))


def test_a_part_keeps_the_options_that_it_was_compiled_with():
    model = Stack()
    fp8opt.torch.compile(model.blocks[1], recipe="delayed")
    run_step(fp8opt.torch.compile(model), torch.randn(8, 32))
    assert list_narrow(model) == NAMES
    assert {name.rpartition("/")[0] for name in get_scales(model)} == set(NAMES[2:])


def test_compiling_again_replaces_the_options():
    model = fp8opt.torch.compile(Stack(), exclude="*up")
    run_step(model, torch.randn(8, 32))
    run_step(fp8opt.torch.compile(model, exclude="*down"), torch.randn(8, 32))
    assert list_narrow(model) == NAMES[::2]


def test_a_copy_and_a_pickle_are_compiled():
    model, x = Block(), torch.randn(8, 32)
    plain = copy.deepcopy(model)
    fp8opt.torch.compile(model)
    assert inspect.signature(model.forward) == inspect.signature(plain.forward)
    plain.load_state_dict(model.state_dict())
    other = copy.deepcopy(model)
    other.up.weight.data *= 2
    assert_agree(run_step(other, x), run_step(make_twin_of(other), x))
    assert list_narrow(other) == ["up/weight", "down/weight"]
    torch.save(model, file := io.BytesIO())
    file.seek(0)
    loaded = torch.load(file, weights_only=False)
    assert_agree(run_step(loaded, x), run_step(make_twin(plain), x))
    assert list_narrow(loaded) == ["up/weight", "down/weight"]


def make_twin_of(compiled):
    plain = Block()
    plain.load_state_dict(compiled.state_dict())
    return make_twin(plain)


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.dense = nn.Embedding(48, 32), nn.Linear(32, 32)
        self.experts, self.spare = nn.Parameter(torch.randn(3, 32, 32)), nn.Linear(32, 32)
        self.uses_experts = True

    @torch.compiler.disable
    def mix(self, x):
        return sum(x @ expert.to(x.dtype) for expert in self.experts) if self.uses_experts else x

    def forward(self, ids):
        return self.mix(self.dense(self.table(ids)))


@pytest.mark.parametrize("context", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_the_report_lists_every_weight(context, capsys):
    model = fp8opt.torch.compile(Mixed())
    with context(), pytest.warns(UserWarning, match="'experts' stay in high precision: Dynamo"):
        model(torch.arange(8))
    kinds = ["training", "evaluation"][:: 1 if context is torch.enable_grad else -1]
    weights = fp8opt.torch.report(model)["weights"]
    assert {w["name"]: (w[kinds[0]].get("reason"), w[kinds[0]]["work"]) for w in weights} == {
        "experts": ("Dynamo left it to eager mode", 3 * 8 * 32 * 32),
        "table/weight": ("no product has read it", 0),
        "dense/weight": (None, 8 * 32 * 32),
        "spare/weight": ("no product has read it", 0),
    }
    assert not any(w[kinds[1]] for w in weights)
    assert "1 of 2 weights, 25% of the products' work" in capsys.readouterr().out


def test_a_model_that_dynamo_refuses_runs_wide():
    model, x = torch.nn.GRU(32, 32), torch.randn(2, 2, 32)
    expected = model(x)
    with pytest.warns(UserWarning, match="stay in high precision: Dynamo"):
        torch.testing.assert_close(fp8opt.torch.compile(model)(x), expected)


def test_strict_holds_at_every_step_unless_options_want_the_weight_wide():
    model = fp8opt.torch.compile(Mixed(), strict=True, quiet=True)
    model.uses_experts = False
    for _ in range(3):
        model(torch.arange(8))
    model.uses_experts = True
    for _ in range(2):
        with pytest.raises(fp8opt.Error, match="strict is on, but the products of 'experts'"):
            model(torch.arange(8))
    fp8opt.torch.compile(model, strict=True, exclude="experts")(torch.arange(8))
    assert list_narrow(model) == ["dense/weight"]


def test_training_and_evaluation_are_listed_apart():
    model = fp8opt.torch.compile(Stack(), keep_eval=True)
    run_step(model, torch.randn(8, 32))
    with torch.no_grad():
        model(torch.randn(8, 32))
    assert (list_narrow(model), list_narrow(model, "evaluation")) == (NAMES, [])


@pytest.mark.parametrize(
    ("pattern", "left"),
    [
        ("blocks.0", NAMES[2:]),
        ("blocks.1.up", [*NAMES[:2], NAMES[3]]),
        ("blocks.*.down.weight", NAMES[::2]),
        ("blocks/1/*", NAMES[:2]),
        ("0.blocks.0", NAMES[2:]),
    ],
)
def test_patterns_take_names_as_users_write_them(pattern, left):
    """The blocks run by themselves, where they could share a graph."""
    model = fp8opt.torch.compile(Stack(call_hidden), exclude=pattern, strict=True)
    with torch.no_grad():
        nn.Sequential(model)(torch.randn(8, 32))
    assert list_narrow(model, "evaluation") == left


def test_a_tied_weight_has_both_its_names():
    model = Stack()
    model.blocks[1].up.weight = model.blocks[0].up.weight
    run_step(fp8opt.torch.compile(model, exclude="blocks.1.up"), torch.randn(8, 32))
    assert list_narrow(model) == NAMES[1::2]


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda: torch.relu, {}, "expected a torch.nn.Module"),
        (lambda: torch.compile(Block()), {}, "pass the model itself"),
        (Block, {"recipe": "fast"}, "option 'recipe'"),
        (Block, {"mode": "fast"}, "mode must be one of"),
    ],
)
def test_mistakes_are_refused_at_once(make, options, message):
    with pytest.raises((TypeError, fp8opt.Error), match=message):
        fp8opt.torch.compile(make(), **options)


class Branching(Block):
    def forward(self, x):
        return torch.cond(x.sum() > 0, self.up, lambda x: -self.up(x), [x])


def test_strict_names_a_weight_in_a_nested_graph():
    with pytest.raises(fp8opt.Error, match=r"'up\.weight' stay .* in the op cond"), torch.no_grad():
        fp8opt.torch.compile(Branching(), strict=True)(torch.randn(8, 32))


def test_strict_names_a_weight_of_a_subclass():
    from torchao import quantization

    quantization.quantize_(model := Block(), quantization.Int8WeightOnlyConfig())
    with pytest.raises(fp8opt.Error, match="it is of the tensor subclass"), torch.no_grad():
        fp8opt.torch.compile(model, strict=True)(torch.randn(8, 32))


def test_a_megatron_script_keeps_its_first_layer_wide_in_a_graph_of_its_own(tmp_path):
    flags = "--fp8-format hybrid --fp8-recipe tensorwise --first-last-layers-bf16"
    flags += " --num-layers-at-start-in-bf16 1 --num-layers-at-end-in-bf16 0"
    (tmp_path / "run.sh").write_text(f"torchrun pretrain_gpt.py {flags}\n")
    model = fp8opt.torch.compile(Stack(call_hidden), config=tmp_path / "run.sh", strict=True)
    run_step(model, torch.randn(8, 32))
    assert list_narrow(model) == NAMES[2:]
