"""MS-AMP's levels, and weights whose casts are reused."""

import copy
import io

import pytest
import torch
from torch import nn

import fp8opt.torch
import manual
from fp8opt.torch import _forms, _launch
from fp8opt.torch._stored import Stored
from torch_models import Block, assert_agree, get_error, run_step


def start(level="O2", dtype=torch.float32, lr=1e-2, seed=0, **options):
    torch.manual_seed(seed)
    model = Block().to(dtype)
    fp8opt.torch.compile(model, msamp_level=level, strict=True, quiet=True, **options)
    return model, fp8opt.torch.AdamW(model.parameters(), lr)


def train(model, optimizer, steps, batches=1):
    for step in steps:
        torch.manual_seed(step)
        for x in torch.randn(batches, 64, 32).to(model.up.weight.dtype):
            loss = (model(x) - x.flip(1)).float().square().mean()
            loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        optimizer.zero_grad()
    return loss.item()


def count_bytes(x):
    return x.held.nbytes + x.scale.nbytes if isinstance(x, Stored) else x.nbytes


def through_a_file(value, **options):
    torch.save(value, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), **options)


@pytest.mark.parametrize(("level", "size"), [("O1", 10), ("O2", 5)])
def test_a_level_trains_as_adamw_does_in_fewer_bytes(level, size):
    model, optimizer = start(level)
    torch.manual_seed(0)
    plain = Block()
    wide = train(plain, torch.optim.AdamW(plain.parameters(), 1e-2), range(30), batches=2)
    assert train(model, optimizer, range(30), batches=2) == pytest.approx(wide, rel=0.05)
    weight = model.up.weight
    held = [weight, optimizer.state[weight]["exp_avg"], optimizer.state[weight]["exp_avg_sq"]]
    assert sum(map(count_bytes, held)) / weight.numel() == pytest.approx(size, abs=0.01)
    model(torch.randn(64, 32)).sum().backward()
    assert count_bytes(weight.grad) == weight.numel() + 4
    assert type(model.up.bias.grad) is torch.Tensor


def test_one_step_is_adamws_and_small_updates_add_up():
    model, optimizer = start(lr=1e-6)
    plain = Block()
    plain.load_state_dict(model.state_dict())
    before = plain.up.weight.detach().clone()
    theirs = torch.optim.AdamW(plain.parameters(), 1e-6)
    for _ in range(40):
        for each, trainer in (model, optimizer), (plain, theirs):
            for parameter in each.parameters():
                parameter.grad = torch.ones_like(parameter)
            trainer.step()
    # Each update is a fiftieth of f16's spacing.
    moved = [(x.up.weight - before).mean().item() for x in (model, plain)]
    assert moved[0] == pytest.approx(moved[1], rel=0.1)
    assert get_error(model.up.bias, plain.up.bias) < 1e-4


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_resumed_run_has_the_same_bits(dtype):
    model, optimizer = start(dtype=dtype)
    train(model, optimizer, range(3))
    parts = model, optimizer, fp8opt.torch.State(model)
    saved = through_a_file([part.state_dict() for part in parts])
    train(model, optimizer, range(3, 5))

    resumed, optimizer = start(dtype=dtype, seed=1)
    for part, state in zip((resumed, optimizer, fp8opt.torch.State(resumed)), saved, strict=True):
        part.load_state_dict(state)
    train(resumed, optimizer, range(3, 5))
    torch.testing.assert_close(resumed.state_dict(), model.state_dict(), rtol=0, atol=0)
    plain = Block()
    plain.load_state_dict(saved[0])
    torch.optim.AdamW(plain.parameters()).load_state_dict(saved[1])


def test_a_deepspeed_file_needs_our_optimizer():
    model = Block()
    fp8opt.torch.compile(model, config=manual.ROOT / "test/data/config/deepspeed.json")
    with pytest.raises(fp8opt.Error, match=r"which SGD cannot train; use fp8opt\.torch\.AdamW"):
        train(model, torch.optim.SGD(model.parameters()), [0])
    with pytest.raises(fp8opt.Error, match="these parameters are of none"):
        fp8opt.torch.AdamW(Block().parameters()).step()


def test_a_narrow_weight_acts_as_a_tensor():
    model, _ = start()
    weight, wide = model.up.weight, model.state_dict()["up.weight"]
    with torch.no_grad():
        for x in weight, wide:
            x.data.t()[3] = 0.5
            x.chunk(2)[1].mul_(4)
        weight.data.to(torch.bfloat16).zero_()
        assert torch.equal(weight, wide)
    x = torch.randn(8, 32)
    for twin in copy.deepcopy(model), through_a_file(model, weights_only=False):
        assert isinstance(twin.up.weight, Stored)
        assert torch.equal(twin(x), model(x))
    assert model.to("cpu").bfloat16().up.weight is weight
    assert (weight.dtype, weight.form) == (torch.bfloat16, _forms.MASTER)
    assert torch.equal(weight, wide.bfloat16())


def count_launches(model, x):
    with torch.profiler.profile() as profile:
        results = run_step_accumulating(model, x)
    name = _launch.launch.name()
    return results, sum(event.name == name for event in profile.events())


def run_step_accumulating(model, x):
    y = model(x)
    y.square().sum().backward()
    return [y.detach(), *(p.grad.clone() for p in model.parameters())]


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"recipe": "mxfp8"}, marks=pytest.mark.inductor),
        pytest.param({"msamp_level": "O2"}, marks=pytest.mark.exhaustive),
    ],
)
def test_casts_are_reused_until_a_weight_changes(options):
    plain = Block()
    reusing = fp8opt.torch.compile(copy.deepcopy(plain), reuse_weights=True, **options)
    fp8opt.torch.compile(plain, **options)
    kind = fp8opt.torch.AdamW if "msamp_level" in options else torch.optim.SGD
    optimizers = [kind(model.parameters(), 1e-2) for model in (plain, reusing)]
    x, spared = torch.randn(16, 32), []
    assert_agree(run_step(reusing, x), run_step(plain, x))
    for change in None, "step", None, "copy", None:
        for model, optimizer in zip((plain, reusing), optimizers, strict=True):
            if change == "step":
                optimizer.step()
            elif change:
                model.load_state_dict({k: 2 * v for k, v in model.state_dict().items()})
        (expected, all_casts), (ours, launches) = (count_launches(m, x) for m in (plain, reusing))
        assert_agree(ours, expected)
        spared.append(launches < all_casts)
    assert spared == [True, False, True, False, True]
