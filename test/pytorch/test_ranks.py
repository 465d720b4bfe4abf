"""Gloo processes on loopback train as one process does, and share their scales."""

import contextlib
import copy
import datetime
import functools
import json
import os
import resource
import signal
from unittest import mock

import pytest
import torch
from torch import distributed, nn
from torch.distributed import checkpoint
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.fsdp._fully_shard._fsdp_collectives import DefaultAllGather
from torch.distributed.tensor import DTensor, Shard, parallel

import fp8opt.torch
from fp8opt.torch import _backend, _small
from torch_models import Stack, get_error, get_scales

DELAYED = {"recipe": "delayed", "amax_history_len": 2, "strict": True, "quiet": True}


def split_layers(model, mesh, by_sequence=False):
    rows = {"input_layouts": Shard(0)}, {"output_layouts": Shard(0)}
    first, second = rows if by_sequence else ({}, {})
    for block in model.blocks:
        plan = {"up": parallel.ColwiseParallel(**first), "down": parallel.RowwiseParallel(**second)}
        parallel.parallelize_module(block, mesh, plan)


def shard(model, mesh, **options):
    for module in *model.blocks, model:
        fully_shard(module, mesh=mesh, **options)


def distribute(model, form):
    """Returns what to call, which part of a batch is this rank's, and of how many."""
    rank, size = distributed.get_rank(), distributed.get_world_size()
    if form == "ddp":
        return nn.parallel.DistributedDataParallel(model), rank, size
    if form == "2x2":
        mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("data", "tensor"))
        split_layers(model, mesh["tensor"])
        shard(model, mesh["data"])
        return model, mesh["data"].get_local_rank(), 2
    mesh = init_device_mesh("cpu", (size,))
    if form == "fsdp":
        shard(model, mesh)
    else:
        split_layers(model, mesh, by_sequence=form == "sequence")
    return (model, 0, 1) if form == "tensor" else (model, rank, size)


def gather(value):
    values = [None] * distributed.get_world_size()
    distributed.all_gather_object(values, value)
    return values


def count_reductions():
    return mock.patch.object(distributed, "all_reduce", wraps=distributed.all_reduce)


def train_alike(folder, form, options):
    torch.manual_seed(0)
    model = Stack()
    single = fp8opt.torch.compile(copy.deepcopy(model), **options)
    runner, part, parts = distribute(fp8opt.torch.compile(model, **options), form)
    for size in 4, 1, 2:
        x = size * torch.randn(16, 32) * torch.linspace(1, 3, 16)[:, None]
        model.zero_grad(), single.zero_grad()
        single(x).square().sum().backward()
        with count_reductions() as reductions:
            runner(x.chunk(parts)[part]).square().sum().backward()
        for ours, theirs in zip(model.parameters(), single.parameters(), strict=True):
            grad = ours.grad.full_tensor() if isinstance(ours.grad, DTensor) else ours.grad
            # Data parallelism takes the mean over ranks.
            error = get_error(grad * (1 if form == "sequence" else parts), theirs.grad)
            assert error < 0.15, (form, error)
    weights = fp8opt.torch.report(model)["weights"]
    assert [weight["training"]["converted"] for weight in weights] == [True] * 4
    if options["recipe"] != "delayed":
        return
    maxima = [call for call in reductions.call_args_list if distributed.ReduceOp.MAX in call.args]
    assert len(maxima) == 1
    scales = get_scales(model)
    assert len(scales) == 12
    assert all(other == scales for other in gather(scales))
    assert scales == pytest.approx(get_scales(single), rel=0.15)
    state = {"model": model.state_dict(), "fp8": fp8opt.torch.State(model)}
    checkpoint.save(state, checkpoint_id=folder / form)
    (folder / f"{form}{distributed.get_rank()}.json").write_text(json.dumps(scales))


def skip_a_block_on_one_rank(folder):
    def call(block, x):
        return x if block is model.blocks[distributed.get_rank()] else block(x)

    torch.manual_seed(0)
    model = fp8opt.torch.compile(Stack(torch.compiler.disable(call)), **DELAYED)
    runner = nn.parallel.DistributedDataParallel(model, find_unused_parameters=True)
    with count_reductions() as reductions:
        # Ranks may have different numbers of micro-batches.
        for _ in range(distributed.get_rank()):
            with runner.no_sync():
                runner(torch.randn(8, 32)).sum().backward()
        assert not reductions.called
    runner(torch.randn(8, 32)).sum().backward()
    assert len(get_scales(model)) == 6
    # Without the wrapper, a rank is on its own.
    if distributed.get_rank() == 0:
        model(torch.randn(8, 32)).sum().backward()


def keep_scales_apart(folder):
    model = fp8opt.torch.compile(Stack(), **DELAYED, reduce_amax=False)
    x = torch.full((8, 32), 1.0 + distributed.get_rank())
    nn.parallel.DistributedDataParallel(model)(x).sum().backward()
    assert gather(get_scales(model)["blocks/0/up/weight/input"]) == [448, 224]


def gather_codes(folder, options, dtype=torch.bfloat16, form="fsdp", sent=1):
    """Sending codes changes no bit, and takes `sent` bytes for an element of a weight."""
    results = []
    for gathers in False, True:
        torch.manual_seed(0)
        model = Stack(width=33)
        fp8opt.torch.compile(model, **options, param_gather=gathers)
        mesh = init_device_mesh("cpu", (2, 1 + (form == "2x2")), mesh_dim_names=("data", "tensor"))
        if form == "2x2":
            split_layers(model, mesh["tensor"])
        shard(model, mesh["data"], mp_policy=MixedPrecisionPolicy(dtype, torch.float32))
        optimizer = torch.optim.SGD(model.parameters(), 0.05)
        torch.manual_seed(mesh["data"].get_local_rank())
        for _ in range(4):
            x = torch.randn(8, 33)
            with count_gathered_bytes() as sizes, count_reductions() as reductions:
                with torch.autocast("cpu", torch.bfloat16):
                    loss = model(x).square().mean()
                loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        weights = {name: p.full_tensor() for name, p in model.named_parameters()}
        with torch.no_grad():
            weights["output"] = model(x)
        model.blocks[0].unshard()
        weights["unsharded"] = model.blocks[0].down.weight.detach().clone()
        if form == "2x2":
            weights["unsharded"] = weights["unsharded"].to_local()
        results.append((weights, sum(sizes), reductions.call_count))
    (wide, _, earlier), (narrow, size, count) = results
    torch.testing.assert_close(narrow, wide, rtol=0, atol=0)
    # Two blocks in two passes. The 33 rows of `down` are padded to 34, and the bias stays wide.
    whole = 4 * (48 * (33 + 34) * sent + 48 * dtype.itemsize)
    expected = whole // (1 + (form == "2x2")), earlier + (sent == 1)
    assert (size, count) == expected, (options, size, count, expected)


def start_narrow_run(form, level, seed):
    """Only DDP makes ranks agree on their first weights."""
    torch.manual_seed(seed + distributed.get_rank() * (form == "ddp"))
    model, stage = Stack(width=33), 2 * (form == "fsdp")
    fp8opt.torch.compile(model, msamp_level=level, zero_stage=stage, strict=True, quiet=True)
    runner, _, _ = distribute(model, form)
    return model, runner, fp8opt.torch.AdamW(model.parameters(), 1e-2)


def train_narrow(runner, optimizer, steps, form):
    for step in steps:
        torch.manual_seed(2 * step + distributed.get_rank() * (form != "tensor"))
        loss = runner(torch.randn(32, 33)).square().mean()
        loss.backward()
        # PyTorch cannot clip a mix of split and plain parameters.
        if form != "tensor":
            nn.utils.clip_grad_norm_(runner.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    return loss.item()


def get_whole(model):
    state = model.state_dict()
    return {
        k: (x.full_tensor() if isinstance(x, DTensor) else x).tolist() for k, x in state.items()
    }


def hold_narrow(folder, form, level):
    """The model learns, its ranks agree, and a run that is resumed has the same bits."""
    model, runner, optimizer = start_narrow_run(form, level, seed=0)
    first = train_narrow(runner, optimizer, [0], form)
    train_narrow(runner, optimizer, [1, 2], form)
    weights, moments = get_state_dict(model, optimizer)
    state = {"model": weights, "optimizer": moments, "fp8": fp8opt.torch.State(model)}
    checkpoint.save(state, checkpoint_id=folder / f"{form}{level}")
    with count_gathered_bytes() as sizes:
        assert train_narrow(runner, optimizer, [0], form) < 0.9 * first
    assert all(other == get_whole(model) for other in gather(get_whole(model)))
    weight = model.blocks[0].down.weight
    local = weight.to_local() if isinstance(weight, DTensor) else weight
    held = [local.held, *(optimizer.state[weight][x].held for x in ("exp_avg", "exp_avg_sq"))]
    assert [x.element_size() for x in held] == [2, 1, 2]
    if level == "O3":
        assert sum(sizes) == 4 * (48 * (33 + 34) + 48 * 4)

    resumed, runner, optimizer = start_narrow_run(form, level, seed=5)
    weights, moments = get_state_dict(resumed, optimizer)
    state = {"model": weights, "optimizer": moments, "fp8": fp8opt.torch.State(resumed)}
    checkpoint.load(state, checkpoint_id=folder / f"{form}{level}")
    set_state_dict(resumed, optimizer, model_state_dict=weights, optim_state_dict=moments)
    train_narrow(runner, optimizer, [0], form)
    assert get_whole(resumed) == get_whole(model)


def die_while_saving(folder):
    """The second rank is killed in the middle of its second state file."""
    torch.manual_seed(0)
    model = fp8opt.torch.compile(Stack(), **DELAYED)
    runner, _, _ = distribute(model, "fsdp")
    rank, state = distributed.get_rank(), fp8opt.torch.State(model)
    for step in range(2):
        runner((1 + 9 * step) * torch.randn(8, 32)).sum().backward()
        (folder / f"step{step}.{rank}.json").write_text(json.dumps(get_scales(model)))
        distributed.barrier()
        if step and rank:
            # Writing past this limit raises a signal that kills.
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))
        state.save(folder / f"rank{rank}.safetensors")
        saved = {"model": model.state_dict(), "fp8": state}
        checkpoint.save(saved, checkpoint_id=folder / f"step{step}")


@contextlib.contextmanager
def count_gathered_bytes():
    sizes, gather = [], DefaultAllGather.__call__

    def count(self, output_tensor, *args, **kwargs):
        sizes.append(output_tensor.nbytes)
        return gather(self, output_tensor, *args, **kwargs)

    with mock.patch.object(DefaultAllGather, "__call__", count):
        yield sizes


def run_rank(rank, size, folder, jobs):
    from conftest import interpret

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    _backend.compile_fx = functools.partial(_backend.compile_fx, inner_compile=interpret)
    _small.compile_fx = lambda graph, _: graph.forward
    store, timeout = distributed.FileStore(str(folder / "store"), size), datetime.timedelta(0, 300)
    distributed.init_process_group("gloo", store=store, rank=rank, world_size=size, timeout=timeout)
    for job, *arguments in jobs:
        job(folder, *arguments)
    distributed.barrier()
    distributed.destroy_process_group()


def spawn(size, folder, jobs):
    torch.multiprocessing.spawn(run_rank, (size, folder, jobs), size)


def assert_loads_in_one_process(folder, form):
    model = Stack()
    state = {"model": model.state_dict(), "fp8": fp8opt.torch.State(model)}
    checkpoint.load(state, checkpoint_id=folder / form, no_dist=True)
    assert get_scales(model) == json.loads((folder / f"{form}0.json").read_text())


def test_two_ranks(tmp_path):
    spawn(2, tmp_path, [(train_alike, "ddp", DELAYED), (train_alike, "fsdp", DELAYED)])
    assert_loads_in_one_process(tmp_path, "fsdp")


@pytest.mark.exhaustive
def test_msamp_levels_on_two_ranks(tmp_path):
    forms = {"ddp": "O2", "fsdp": "O3", "tensor": "O2"}
    spawn(2, tmp_path, [(hold_narrow, *each) for each in forms.items()])


@pytest.mark.exhaustive
def test_a_rank_that_is_killed_while_saving_leaves_the_last_checkpoint_whole(tmp_path):
    with pytest.raises(torch.multiprocessing.ProcessExitedException, match="SIGXFSZ"):
        spawn(2, tmp_path, [(die_while_saving,)])
    last = json.loads((tmp_path / "step0.1.json").read_text())
    assert last != json.loads((tmp_path / "step1.1.json").read_text())
    model = Stack()
    fp8opt.torch.State(model).load(tmp_path / "rank1.safetensors")
    assert get_scales(model) == last
    fp8opt.torch.State(model).reset()
    state = {"model": model.state_dict(), "fp8": fp8opt.torch.State(model)}
    checkpoint.load(state, checkpoint_id=tmp_path / "step0", no_dist=True)
    assert get_scales(model) == last
    # The checkpoint that was cut off cannot pass for a whole one.
    assert not (tmp_path / "step1/.metadata").exists()


@pytest.mark.exhaustive
def test_split_layers_and_uneven_ranks(tmp_path):
    forms = "tensor", "sequence"
    jobs = [(train_alike, form, DELAYED) for form in forms]
    spawn(2, tmp_path, [*jobs, (skip_a_block_on_one_rank,), (keep_scales_apart,)])
    for form in forms:
        assert_loads_in_one_process(tmp_path, form)


@pytest.mark.exhaustive
def test_fsdp_gathers_codes(tmp_path):
    jobs = [
        (gather_codes, DELAYED),
        (gather_codes, {"recipe": "current"}, torch.float32),
        (gather_codes, {"recipe": "current", "pow2": True, "format": "e5m2"}),
        (gather_codes, {"recipe": "rowwise"}, torch.bfloat16, "fsdp", 2),
        (gather_codes, {"keep_gemms": "fprop"}, torch.bfloat16, "fsdp", 2),
    ]
    spawn(2, tmp_path, jobs)


@pytest.mark.exhaustive
def test_other_recipes_on_two_ranks(tmp_path):
    recipes = [{"recipe": name, "strict": True} for name in ("current", "rowwise", "mxfp8")]
    forms = "fsdp", "tensor", "sequence"
    spawn(2, tmp_path, [(train_alike, form, each) for form in forms for each in recipes])


@pytest.mark.exhaustive
def test_a_mesh_of_data_and_tensor_parallelism(tmp_path):
    spawn(
        4, tmp_path, [(train_alike, "2x2", DELAYED), (gather_codes, DELAYED, torch.bfloat16, "2x2")]
    )
    assert_loads_in_one_process(tmp_path, "2x2")
