"""Delayed scaling under torch.compile: whose state a call uses, and when that changes."""

import functools
import gc
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import fp8opt
import fp8opt.torch
from fp8opt.torch import _cells
from torch_models import (
    Block,
    Stack,
    assert_agree,
    compile_fp8,
    get_scales,
    list_converted,
    make_twin,
    run_step,
)

# Each step's amax shows in the next scale, and an update too many in the one after.
DELAYED = {"recipe": "delayed", "amax_history_len": 2}


def make_batches(rows=(8, 8, 8, 8)):
    return [size * torch.randn(n, 32) for size, n in zip((9, 1, 3, 0.2), rows, strict=False)]


def assert_trains_alike(model, twin, batches):
    for x in batches:
        assert_agree(run_step(model, x), run_step(twin, x))
        assert get_scales(model) == pytest.approx(get_scales(twin), rel=1e-5)
        # As fused optimizers do, this goes past the tensors' version counters.
        for parameter in (*model.parameters(), *twin.parameters()):
            parameter.data.mul_(0.9)
    assert get_scales(twin)


def compile_blocks(model, **options):
    for block in model.blocks:
        block.compile(backend="fp8", options={**DELAYED, **options})
    return model


def test_only_a_backward_pass_changes_the_state():
    model = Block()
    compiled, (x, y, *_) = compile_fp8(model, **DELAYED), make_batches()
    loss = compiled(x.requires_grad_()).sum()
    compiled(1000 * x)
    assert not get_scales(model)
    loss.backward()
    both = get_scales(model)
    assert len(both) == 6 and both["down/weight/grad"] == 57344
    assert both["up/weight/input"] == pytest.approx(448 / x.abs().max().item())
    compiled(1000 * x)

    twin = make_twin(model, **DELAYED)
    twin(x).sum().backward()
    for mode in torch.no_grad, torch.inference_mode:
        with mode():
            assert_agree([compiled(y)], [twin(y)])
    compile_fp8(torch.no_grad()(lambda x: model(x)), **DELAYED)(y)
    assert get_scales(model) == both


def test_a_new_shape_keeps_the_state():
    model = Block()
    twin = make_twin(model, **DELAYED)
    assert_trains_alike(compile_fp8(model, **DELAYED), twin, make_batches((8, 12, 1, 5)))


def test_blocks_that_share_a_graph_have_their_own_state(compiler):
    model = Stack()
    twin = make_twin(model, **DELAYED)
    assert_trains_alike(compile_blocks(model), twin, make_batches())
    assert len(compiler) == 2
    assert len(list_converted(model)) == 12


def test_graph_breaks():
    model = Stack(breaks=True)
    twin = make_twin(model, **DELAYED)
    assert_trains_alike(compile_fp8(model, **DELAYED), twin, make_batches())
    assert ("blocks/1/down/weight", "wgrad") in list_converted(model)


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.filterwarnings("error:fp8opt")
def test_checkpointing_changes_nothing(whole, reentrant):
    model = Stack()
    twin = make_twin(model, **DELAYED)
    model.call = functools.partial(checkpoint, use_reentrant=reentrant)
    compiled = compile_fp8(model, **DELAYED) if whole else compile_blocks(model)
    assert_trains_alike(compiled, twin, make_batches())


def test_checkpointing_inside_a_graph_saves_only_each_blocks_input():
    model, saved = Stack(functools.partial(checkpoint, use_reentrant=False)), []
    compiled = compile_fp8(model, **DELAYED)
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        compiled(torch.randn(100, 32, requires_grad=True))
    # The second block's input is kept wide, or as codes if the first block's kernel makes them.
    kept = [x for x in saved if 100 in x.shape]
    assert len(kept) >= 2 and all(x.numel() == 100 * 32 for x in kept)


@pytest.mark.parametrize("kept", ["fprop", "dgrad", "wgrad"])
def test_state_follows_the_products_that_are_left(kept):
    model = Block()
    twin, compiled = make_twin(model, **DELAYED), compile_fp8(model, **DELAYED, keep_gemms=kept)
    x = torch.randn(8, 32)
    run_step(compiled, x), run_step(twin, x)
    assert get_scales(model) == pytest.approx(get_scales(twin), rel=0.2)


@pytest.mark.parametrize("recomputes", [False, True])
def test_gradients_accumulate_over_calls_in_flight(recomputes):
    model = Stack()
    twin, batches = make_twin(model, **DELAYED), make_batches()
    if recomputes:
        model.call = functools.partial(checkpoint, use_reentrant=False)
    for each in compile_blocks(model), twin:
        losses = [each(x.requires_grad_()).square().sum() for x in batches]
        for index in 0, 3, 1, 2:
            losses[index].backward()
    assert_agree(*([p.grad for p in each.parameters()] for each in (model, twin)))
    assert get_scales(model) == pytest.approx(get_scales(twin), rel=1e-5)


def test_no_update_of_one_thread_is_lost_to_another(monkeypatch):
    model, x = Block(), torch.randn(8, 32, requires_grad=True)
    compiled = compile_fp8(model, recipe="delayed", amax_history_len=8)
    compiled(x).sum().backward()
    losses = [compiled(size * x).sum() for size in (2, 3, 4, 5)]
    write = _cells.Column.write
    # The other threads get their turn between the reading of the state and its writing.
    monkeypatch.setattr(_cells.Column, "write", lambda *args: time.sleep(0.01) or write(*args))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(torch.Tensor.backward, losses))
    cells = _cells.get_record(model.up.weight).cells
    assert [int(cell.rows[_cells.STEPS].get()) for cell in cells.values()] == [5] * 3
    history = cells["", "input"].rows[_cells.HISTORY].get() / x.abs().max().item()
    assert sorted(history.tolist()) == pytest.approx([0, 0, 0, 1, 2, 3, 4, 5])


@pytest.mark.parametrize("target", ["cpu", "portable"])
def test_a_call_in_flight_does_not_bring_back_an_old_scale(target):
    model, x = Block(), torch.randn(8, 32, requires_grad=True)
    compiled = compile_fp8(model, **DELAYED, amax_compute_algo="most_recent", target=target)
    # An amax of 0 keeps the scale.
    late = compiled(0 * x).sum()
    compiled(3 * x).sum().backward()
    late.backward()
    assert get_scales(model)["up/weight/input"] == pytest.approx(448 / 3 / x.abs().max().item())


def test_saved_tensors_may_be_copied():
    model = Stack()
    twin = make_twin(model, **DELAYED)
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda x: x):
        assert_trains_alike(compile_blocks(model), twin, make_batches((8, 8)))


def test_frozen_layers_have_state_only_where_a_backward_pass_runs():
    model = Stack()
    model.blocks[0].requires_grad_(False)
    model.blocks[1].down.requires_grad_(False)
    twin = make_twin(model, **DELAYED)
    compile_blocks(model)
    for x in make_batches():
        results = [each(x) for each in (model, twin)]
        assert_agree(results[:1], results[1:])
        for y in results:
            y.square().sum().backward()
    model(1000 * x)
    assert get_scales(model) == pytest.approx(get_scales(twin), rel=1e-5)
    assert "blocks/1/down/weight/input" in get_scales(model)
    assert "blocks/0/up/weight/input" not in get_scales(model)
    roles = {role for site, role in list_converted(model) if site == "blocks/1/down/weight"}
    assert roles == {"fprop", "dgrad"}


def test_a_tied_weight_has_one_state_and_each_use_its_own():
    model = nn.Sequential(nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 32))
    model[2].weight = model[0].weight
    twin, compiled = make_twin(model, **DELAYED), compile_fp8(model, **DELAYED)
    for x in make_batches():
        assert_agree(run_step(compiled, x), run_step(twin, x))
    expected = {k.replace("2/weight", "0/weight#2"): v for k, v in get_scales(twin).items()}
    del expected["0/weight#2/weight"]
    assert get_scales(model) == pytest.approx(expected, rel=1e-5)


def test_calibration_sets_the_scales_for_inference():
    model, x = Block(), 100 * torch.randn(8, 32)
    with torch.no_grad():
        with pytest.warns(UserWarning, match="no calibration for 'up/weight/input'"):
            compile_fp8(model, **DELAYED)(x)
        assert_agree([compile_fp8(model, **DELAYED, calibrate=True)(x)], [model(x)])
        assert_agree([compile_fp8(model, **DELAYED)(x)], [make_twin(model)(x)], 0.02)


def test_calibration_needs_no_backward_pass_with_gradients_on():
    model, x = Block(), torch.randn(8, 32)
    compile_fp8(model, **DELAYED, calibrate=True)(x)
    assert get_scales(model)["up/weight/input"] == pytest.approx(448 / x.abs().max().item())


def test_a_saved_state_resumes_exactly(tmp_path):
    model, resumed, (*first, last) = Stack(), Stack(), make_batches()
    resumed.load_state_dict(model.state_dict())
    compiled = compile_fp8(model, **DELAYED)
    for x in first:
        run_step(compiled, x)
    fp8opt.torch.State(compiled).save(tmp_path / "scales")
    fp8opt.torch.State(resumed).load(tmp_path / "scales")
    results = run_step(compile_blocks(resumed), last), run_step(compiled, last)
    assert all(map(torch.allclose, *results))
    assert get_scales(resumed) == get_scales(model)

    # A path may differ by its leading components.
    wrapped = nn.ModuleDict({"student": Stack()})
    fp8opt.torch.State(wrapped).load(tmp_path / "scales")
    assert "student/blocks/1/up/weight/grad" in get_scales(wrapped)
    with pytest.raises(fp8opt.Error, match="fits the same parameter as another"):
        fp8opt.torch.State(Block()).load(tmp_path / "scales")


def test_a_state_that_does_not_fit_is_refused(tmp_path):
    model, path, x = Block(), tmp_path / "scales", torch.randn(8, 32)
    state = fp8opt.torch.State(model)
    run_step(compile_fp8(model, **DELAYED, include="up*"), x)
    state.save(path)
    before = state.scales()

    with pytest.raises(fp8opt.Error, match="'up/weight' fits no single parameter"):
        fp8opt.torch.State(Stack()).load(path)
    (tmp_path / "cut").write_bytes(path.read_bytes()[:-3])
    with pytest.raises(fp8opt.Error, match="cut"):
        state.load(tmp_path / "cut")
    with pytest.raises(fp8opt.Error, match=r"history of 2, but these options need e4m3 with 1024"):
        run_step(compile_fp8(model, recipe="delayed"), x)
    state.load(path)
    with pytest.raises(fp8opt.Error, match="lacks 'down/weight/input'"):
        run_step(compile_fp8(model, **DELAYED), x)
    assert state.scales() == before

    state.load(path, strict=False)
    run_step(compile_fp8(model, **DELAYED), x)
    assert len(state.scales()) == 6
    state.reset()
    assert not state.scales()


def test_a_model_that_is_gone_leaves_its_state_to_no_other():
    compile_block = functools.partial(compile_fp8, **DELAYED)
    model = Block()
    run_step(compile_block(model), torch.randn(8, 32))
    weight = weakref.ref(model.up.weight)
    model = Block()
    torch.compiler.reset()
    gc.collect()
    assert weight() is None
    assert_trains_alike(compile_block(model), make_twin(model, **DELAYED), make_batches((8, 8)))


def test_a_model_that_has_not_run_does_not_replace_trained_scales(tmp_path):
    path, model = tmp_path / "scales.safetensors", compile_fp8(nn.Linear(32, 32), **DELAYED)
    run_step(model, torch.randn(8, 32))
    fp8opt.torch.State(model).save(path)
    good = path.read_bytes()
    with pytest.raises(fp8opt.Error, match="the file holds scales"):
        fp8opt.torch.State(nn.Linear(32, 32)).save(path)
    assert path.read_bytes() == good


@pytest.mark.parametrize("gains", [(0.05, 1.0), (1.0, 0.05)])
def test_one_use_in_evaluation_fits_every_use_in_training(gains):
    model, x = nn.Linear(32, 32, bias=False), torch.randn(8, 32)
    options = {"backend": "fp8", "options": DELAYED}
    loss = torch.compile(lambda a, b: (model(a) - model(b)).square().mean(), **options)
    loss(gains[0] * x, gains[1] * x).backward()
    trained = get_scales(model)
    with torch.no_grad():
        assert (torch.compile(model, **options)(x) - model(x)).norm() < 0.1 * model(x).norm()
    assert get_scales(model) == trained


def test_a_layer_has_a_recipe_of_its_own():
    model = nn.Sequential(*(nn.Linear(32, 32) for _ in range(3)))
    layers = {"*": {"recipe": "mxfp8"}, "1/*": DELAYED, "2/*": {"enabled": False}}
    run_step(torch.compile(model, backend="fp8", options={"layers": layers}), torch.randn(8, 32))
    gemms = fp8opt.torch.report(model)["gemms"]
    found = {g["site"]: g["converted"] and g["recipe"]["recipe"] for g in gemms}
    assert found == {"0/weight": "mxfp8", "1/weight": "delayed", "2/weight": False}
    assert set(get_scales(model)) == {f"1/weight/{part}" for part in ("input", "weight", "grad")}
