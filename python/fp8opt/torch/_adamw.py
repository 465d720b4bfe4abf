"""The optimizer of `msamp-level`."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from fp8opt._errors import Error
from fp8opt.torch import _adam_step, _forms, _masters, _small
from fp8opt.torch._cells import get_record
from fp8opt.torch._forms import as_matrix
from fp8opt.torch._owners import is_dtensor
from fp8opt.torch._stored import Stored, widen
from fp8opt.torch._writer import get_type

_MOMENTS = {"exp_avg": _forms.CODES, "exp_avg_sq": _forms.SQUARES}


class AdamW(torch.optim.AdamW):
    """AdamW for a model that was compiled with `msamp_level`, whose storage it keeps.

    Its `state_dict` is exact, and fits torch.optim.AdamW too.
    """

    keeps_narrow = True

    def __init__(
        self,
        params: Any,
        lr: float | torch.Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, maximize=maximize)

    def _list(self) -> Iterator[tuple[dict[str, Any], torch.Tensor]]:
        return ((group, p) for group in self.param_groups for p in group["params"])

    def _find_level(self) -> str:
        ours = {id(parameter) for _, parameter in self._list()}
        for model in list(_masters.WAITING):
            if not ours.isdisjoint(map(id, model.parameters())):
                _masters.prepare(model)
        level = next(filter(None, (get_record(p).level for _, p in self._list())), None)
        if not level:
            raise Error(
                "fp8opt.torch.AdamW trains a model that fp8opt.torch.compile has compiled with "
                "msamp_level, and these parameters are of none; use torch.optim.AdamW"
            )
        return level

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        level = self._find_level()
        if any(group["amsgrad"] for group in self.param_groups):
            raise Error("fp8opt.torch.AdamW has no amsgrad")
        if any(p.grad is not None and p.grad.is_sparse for _, p in self._list()):
            raise Error("fp8opt.torch.AdamW takes no sparse gradients")
        upload = functools.cache(functools.partial(torch.tensor, dtype=torch.float32))
        for index, (group, parameter) in enumerate(self._list()):
            if parameter.grad is None:
                continue
            state = self.state[parameter]
            state["step"] = state.get("step", torch.zeros((), device="cpu")) + 1
            step = int(state["step"])
            numbers = _adam_step.find_coefficients(group, step)
            # Equal on all ranks, so that replicas stay equal.
            seed = (step * 0x9E3779B1 + index) % 2**31
            _update(parameter, state, level, upload(numbers, device=parameter.device), seed)
        return loss

    def state_dict(self) -> dict[str, Any]:
        saved = super().state_dict()
        parameters = [parameter for _, parameter in self._list()]
        return saved | {"state": {i: _export(parameters[i], x) for i, x in saved["state"].items()}}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """PyTorch's own would round the moments to the parameter's type."""
        super().load_state_dict({**state_dict, "state": {}})
        keys = itertools.chain.from_iterable(x["params"] for x in state_dict["param_groups"])
        for key, (_, parameter) in zip(keys, self._list(), strict=True):
            for name, value in state_dict["state"].get(key, {}).items():
                device = "cpu" if name == "step" else parameter.device
                local = torch.as_tensor(_get_local(value))
                self.state[parameter][name] = local.to(device, copy=True)


def _get_local(x: Any) -> Any:
    return x._local_tensor if is_dtensor(x) else x


def _export(parameter: Any, state: Mapping[str, Any]) -> dict[str, Any]:
    """bf16 holds both narrow moments exactly. The model's `state_dict` may round its weights."""
    wide = {name: widen(x, torch.bfloat16) for name, x in state.items()}
    if isinstance(local := _get_local(parameter), Stored) and local.dtype != torch.float32:
        wide.setdefault("master", widen(local, torch.float32))
    if is_dtensor(parameter):
        layout = {"shape": parameter.shape, "stride": parameter.stride()}
        for name in wide.keys() - {"step"}:
            placed = parameter.device_mesh, parameter.placements
            wide[name] = type(parameter).from_local(wide[name], *placed, **layout)
    return wide


def _narrow_shard(parameter: Any) -> None:
    """FSDP2 gathers from a second view of the shard, which has rows of padding."""
    local, managed = parameter._local_tensor, get_record(parameter).managed()
    if not managed:
        parameter._local_tensor = Stored.hold(local, _forms.MASTER)
        return
    whole = Stored.hold(managed._sharded_param_data.view(-1, local.shape[1]), _forms.MASTER)
    managed._sharded_param_data = whole.view(-1)
    parameter._local_tensor = whole[: len(local)]


def _restore_master(weight: Stored, master: torch.Tensor) -> None:
    """Only where the model's checkpoint agrees with the optimizer's."""
    whole = weight.widen_whole(torch.float32)
    own = weight.view_of(whole)
    own.copy_(master.where(master.to(weight.dtype) == own.to(weight.dtype), own))
    weight.write_whole(whole)


def _get_arrays(x: torch.Tensor) -> list[torch.Tensor]:
    """A shard is the first rows of what it is a view of."""
    if isinstance(x, Stored):
        return [as_matrix(x.held.view(-1)[: x.numel()].view(x.shape)), x.scale]
    return [as_matrix(x).contiguous()]


def _get_moment(state: dict[str, Any], name: str, like: torch.Tensor, level: str) -> torch.Tensor:
    form = _MOMENTS[name]
    if name not in state:
        state[name] = torch.zeros(like.shape, dtype=torch.float32, device=like.device)
    if not isinstance(state[name], Stored):
        wide = state[name].float().contiguous()
        state[name] = wide if level == "O1" else Stored.hold(wide, form)
    return state[name]


def _update(
    parameter: Any, state: dict[str, Any], level: str, coefficients: torch.Tensor, seed: int
) -> None:
    gradient = parameter.grad
    if is_dtensor(parameter):
        gradient = gradient.redistribute(placements=parameter.placements)._local_tensor
    local = _get_local(parameter)
    moments = [_get_moment(state, name, local, level) for name in _MOMENTS]
    if not local.numel():
        return
    if is_dtensor(parameter) and get_record(parameter).is_weight and not isinstance(local, Stored):
        _narrow_shard(parameter)
        local = parameter._local_tensor
    if (is_weight := isinstance(local, Stored)) and local.form != _forms.MASTER:
        raise Error("a frozen weight cannot be trained; set its requires_grad to False")
    if (master := state.pop("master", None)) is not None and is_weight:
        _restore_master(local, master)

    is_narrow = isinstance(gradient, Stored) and not gradient.views
    given = _get_arrays(gradient) if is_narrow else [*_get_arrays(widen(gradient)), coefficients[0]]
    arrays = [_get_arrays(x) for x in (local, *moments)]
    matrix = get_type(arrays[0][0])
    text = _adam_step.spell(
        matrix._replace(element="f32") if is_weight else matrix,
        matrix._replace(element=gradient.form.element) if is_narrow else get_type(given[0]),
        is_weight,
    )
    # O3 differs only in what is gathered.
    run = _small.load(text, local.device, fuses=True, msamp_level=min(level, "O2"))
    count = torch.full((), seed, dtype=torch.int32, device=local.device)
    old = list(itertools.chain(*arrays))
    *new, _ = run(*old, *given, coefficients, count)
    if not is_weight:
        old[0], new[0] = local, new[0].view(local.shape)
    for target, source in zip(old, new, strict=True):
        target.copy_(source)
    torch.autograd.graph.increment_version(parameter)
