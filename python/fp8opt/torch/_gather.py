"""`param-gather`: FSDP2 sends the codes of the weights that only FP8 products read.

FSDP2 asks a shard for two methods. A tensor subclass could hold them, but optimizers and
checkpoints would then meet that class. So its own object for the parameter is given them instead.
"""

import collections
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import distributed, nn

from fp8opt._errors import warn
from fp8opt.torch import _call, _coverage, _owners, _peers, _transit
from fp8opt.torch._cells import LOCK, SCALE, Record, get_record
from fp8opt.torch._names import list_parameters
from fp8opt.torch._stored import widen


class _Route:
    """One weight's gather."""

    def __init__(
        self, managed: Any, record: Record, rule: _transit.Rule, owner: "Gatherer"
    ) -> None:
        self.managed, self.record, self._rule, self._owner = managed, record, rule, owner
        self._dtype = record.product_type
        # The stored scale and amax, from the start of the last call that trained.
        self.scaling: tuple[torch.Tensor, ...] = ()
        # The memory of the gathered parameter, which the first gather has allocated.
        (self._whole,) = managed.all_gather_outputs
        managed.__class__, managed._fp8opt = _add_methods(managed.__class__), self
        managed.all_gather_outputs = []
        managed._init_extensions()
        managed._unsharded_inner_tensors = [self._whole]

    def get_shard(self) -> torch.Tensor:
        return self.managed._sharded_param_data.view(self.managed.padded_sharded_param_size)

    def round(self, x: torch.Tensor) -> torch.Tensor:
        """As the gather and then autocast do, before the graph's cast."""
        return widen(x).to(self._whole.dtype).to(self._dtype)

    def read_stored_scale(self) -> torch.Tensor:
        cell, shard = self.record.cells.get(("", "weight")), self.get_shard()
        if self._rule.is_stored and cell and SCALE in cell.rows:
            return cell.rows[SCALE].get().to(shard.device)
        return shard.new_zeros((), dtype=torch.float32)

    def send(self, mesh: Any, size: Any, stride: Any, module: Any, policy: Any) -> Any:
        # Whoever unshards a module between steps wants the weights themselves.
        is_in_step = self._owner.is_in_call or torch._C._current_graph_task_id() >= 0
        scaling = self.scaling if is_in_step else ()
        shard = self.get_shard()
        with torch.no_grad(), torch.autocast(shard.device.type, enabled=False):
            if scaling:
                sent = _transit.send(self._rule, self.round(shard), *scaling)
            else:
                sent = widen(shard).to(self._whole.dtype)
        if any(output.dtype != sent.dtype for output in self.managed.all_gather_outputs):
            self.managed.all_gather_outputs = []
        return (sent,), scaling

    def receive(self, outputs: Sequence[torch.Tensor], scaling: Any, _: Any, out: Any) -> None:
        (arrived,) = outputs
        with torch.no_grad(), torch.autocast(arrived.device.type, enabled=False):
            wide = (
                _transit.receive(self._rule, arrived, self._dtype, *scaling) if scaling else arrived
            )
            # Autograd has saved the parameter, and must not see it change.
            self._whole.data.copy_(wide.view(-1))


@functools.cache
def _add_methods(kind: Any) -> type:
    def get_shard(self: Any) -> torch.Tensor:
        shard = kind._sharded_local_tensor.fget(self).detach()
        shard.fsdp_pre_all_gather = self._fp8opt.send
        shard.fsdp_post_all_gather = self._fp8opt.receive
        return shard

    return type(kind.__name__, (kind,), {"_sharded_local_tensor": property(get_shard)})


def _find_obstacle(managed: Any, record: Record) -> str | None:
    if len(managed._orig_size) != 2:
        return "it is not a matrix"
    if record.is_read_wide:
        return "something other than an FP8 product reads it"
    if getattr(managed.mesh_info, "shard_mesh_size", 1) == 1:
        return "it is not sharded"
    if managed.offload_to_cpu or managed.fsdp_placement.dim != 0:
        return "it is offloaded, or not sharded by rows"
    if managed.post_forward_mesh_info not in (None, managed.mesh_info):
        return "reshard_after_forward is a number"
    if hasattr(managed._sharded_local_tensor, "fsdp_pre_all_gather"):
        return "it has an all-gather of its own"
    return None


class Gatherer:
    """The gathers of one model. The first step shows which can be FP8, and so is wide itself."""

    def __init__(self) -> None:
        self.is_in_call = False
        self._routes: list[_Route] = []
        self._wanted: list[tuple[Any, Record, _transit.Rule]] = []

    def plan(self, call: _call.Call, options: Mapping[str, str]) -> None:
        names = {id(get_record(p)): name for name, p in list_parameters(call.model).items()}
        candidates: dict[str, tuple[Any, Record]] = {}
        for managed in _list_managed(call.model):
            record = get_record(managed.sharded_param)
            if any(not use.reason for use in record.get_uses(True)):
                record.gather = _find_obstacle(managed, record)
                candidates |= {} if record.gather else {names[id(record)]: (managed, record)}
        casts = _coverage.find_weight_casts(call, list(candidates), options) if candidates else []
        for (managed, record), cast in zip(candidates.values(), casts, strict=True):
            if rule := cast and _transit.Rule.find(cast):
                self._wanted.append((managed, record, rule))
            record.gather = "" if rule else "its recipe has more than one scale for it"
        # A rank that sent other bytes than the rest would spoil every weight.
        for group in dict.fromkeys(_get_group(each) for each in _list_managed(call.model)):
            self._agree(group, names)
        # O3 asks for it too, and that level means nothing on one device.
        if not self._wanted and (_peers.is_distributed() or options.get("msamp-level") != "O3"):
            reasons = (get_record(p).gather for p in call.model.parameters())
            reason = next(filter(None, reasons), "FSDP2 shards no weight that is converted")
            warn(f"param-gather has no weight to send in FP8: {reason}")

    def _agree(self, group: Any, names: Mapping[int, str]) -> None:
        if group is None:
            return
        ours = [each for each in self._wanted if _get_group(each[0]) is group]
        gathered: list[Any] = [None] * distributed.get_world_size(group)
        distributed.all_gather_object(gathered, {names[id(each[1])] for each in ours}, group)
        for each in ours:
            if not all(names[id(each[1])] in theirs for theirs in gathered):
                each[1].gather = "another rank's first step did not convert it"
                self._wanted = [other for other in self._wanted if other is not each]

    def start_call(self, is_training: bool) -> None:
        """Finds the scales of all weights, with one reduction for each process group."""
        self.is_in_call = is_training
        if not is_training:
            return
        # A parameter that is still gathered lives in the buffer that a route would take over.
        waiting = []
        for managed, record, rule in self._wanted:
            if managed.sharded_state.name == "SHARDED":
                self._routes.append(_Route(managed, record, rule, self))
            else:
                waiting.append((managed, record, rule))
        self._wanted = waiting
        by_group = collections.defaultdict(list)
        for route in self._routes:
            by_group[_get_group(route.managed)].append(route)
        with torch.no_grad(), LOCK:
            for group, routes in by_group.items():
                peaks = torch._foreach_norm([route.get_shard() for route in routes], torch.inf)
                amaxes = torch.stack(
                    [r.round(x).float() for r, x in zip(routes, peaks, strict=True)]
                )
                distributed.all_reduce(amaxes, distributed.ReduceOp.MAX, group)
                scales = torch.stack([route.read_stored_scale() for route in routes])
                for route, *scaling in zip(routes, scales, amaxes, strict=True):
                    route.scaling = tuple(x.clone() for x in scaling)


def _list_managed(model: nn.Module) -> list[Any]:
    found = (each for module in model.modules() for each in _owners.list_fsdp_parameters(module))
    return list({id(each): each for each in found}.values())


def _get_group(managed: Any) -> Any:
    return getattr(managed.mesh_info, "shard_process_group", None)
