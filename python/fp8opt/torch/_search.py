"""fp8opt.torch.search: the compiler surveys one traced step, and the model then runs eagerly."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch import Tensor, nn
from torch.fx.experimental.proxy_tensor import get_proxy_mode, make_fx

from fp8opt._errors import Error
from fp8opt._search import meter
from fp8opt._search.driver import Run
from fp8opt._search.meter import Tap
from fp8opt._search.plan import Plan, find_plan
from fp8opt._search.planner import Choice
from fp8opt._search.request import (
    Request,
    check_precision,
    list_arguments,
    list_batches,
    read_request,
)
from fp8opt._search.survey import WIDE, take_survey
from fp8opt.torch import _experts, _freeze, _hidden, _names, _owners, _target, _uses
from fp8opt.torch._compilation import HANDLE
from fp8opt.torch._describe import Description
from fp8opt.torch._probes import Probes
from fp8opt.torch._stored import Stored
from fp8opt.torch._taps import Catcher


def search(
    model: nn.Module,
    loss: Callable[..., Tensor],
    batches: Iterable[Any],
    *,
    budget: float = 0.002,
    **options: Any,
) -> Plan:
    """Finds the fastest recipe for each layer under which `loss(model, batch)` rises by at most
    the share `budget`. A third of the batches choose the plan, and the others verify it.

    `options` are `training`, `gradient_budget`, `batch_scale`, `recipes`, `weight_only`, `seed`
    and `quiet`, and those of fp8-opt that choose layers or name a device. The model is left as
    it was.
    """
    request, listed = read_request(budget, **options), list_batches(batches)
    with open_front(model, loss, listed[0], request) as front:
        return find_plan(front, listed, request)


def _check_model(model: nn.Module) -> None:
    if not isinstance(model, nn.Module):
        raise TypeError(f"expected a torch.nn.Module, but got {type(model).__name__}")
    is_compiled = any(
        HANDLE in vars(each) or hasattr(each, "_orig_mod") for each in model.modules()
    )
    if is_compiled or any(isinstance(each, Stored) for each in model.parameters()):
        raise Error("a search takes a plain model; search before you compile or freeze it")
    if any(_owners.is_dtensor(each) or each.is_meta for each in model.parameters()):
        raise Error("a search takes a model whose weights are loaded, and not yet sharded")
    if torch.is_inference_mode_enabled():
        raise Error("a search needs gradients, so call it outside of torch.inference_mode")


def _find_experts_forward(module: nn.Module) -> Any:
    """One for transformers' experts that multiplies all of an expert's tokens at once, as a compile
    does, whichever implementation the model names."""
    forward = _experts.find_grouped_forward(module)
    if forward and forward.__name__.startswith("batched"):
        return inspect.unwrap(type(module).forward)
    return forward


@contextlib.contextmanager
def open_front(model: nn.Module, loss: Any, first: Any, request: Request) -> Iterator["_Front"]:
    """Borrows the model. `first` is the batch that is traced."""
    _check_model(model)
    trained = [each for each in model.parameters() if each.requires_grad]
    if request.is_training and not trained:
        raise Error("training=True needs a parameter that requires a gradient")
    with contextlib.ExitStack() as stack:
        for module in model.modules():
            stack.callback(setattr, module, "training", module.training)
            if forward := _find_experts_forward(module):
                stack.enter_context(mock.patch.object(module, "forward", forward.__get__(module)))
        for parameter in model.parameters():
            stack.callback(parameter.requires_grad_, parameter.requires_grad)
        if not request.is_training:
            model.eval()
        stack.enter_context(torch.enable_grad())
        yield _Front(model, loss, first, trained, request)


def _sum_squares(tensors: Iterable[Tensor]) -> float:
    return sum(x.float().square().sum().item() for x in tensors)


class _Front:
    def __init__(
        self, model: nn.Module, loss: Any, first: Any, trained: list[Any], request: Request
    ) -> None:
        self._model, self._loss, self._request, self._trained = model, loss, request, trained
        named = _names.list_parameters(model)
        matrices = {k: p for k, p in named.items() if p.dim() > 1 and p.is_floating_point()}
        if not matrices:
            raise Error("the model has no matrix among its parameters")
        self._weights = {name.replace(".", "/"): each for name, each in matrices.items()}
        self._device = device = next(iter(matrices.values())).device
        # The gradient must reach each layer, also in a frozen model.
        for parameter in matrices.values():
            parameter.requires_grad_(True)
        self._wide_losses: dict[int, float] = {}

        named_device = request.device.get("gpu", request.device.get("target", "auto"))
        if named_device in ("auto", "portable", _target.find_gpu(device)):
            priced = _target.add_options(request.device, device)
        else:
            # The card is elsewhere, but PyTorch will call its library there too.
            is_gpu = named_device.startswith("sm_")
            priced = {"library": "torch", **request.device} if is_gpu else request.device
        text, multiplied = self._describe(first, named)
        self.survey = take_survey(text, request, priced, by_slice=False)
        known = {*self.survey.layers, *(name.partition("#")[0] for name in self.survey.skipped)}
        layers = dict.fromkeys([*_freeze.list_layers(model), *multiplied])
        for name in (x.replace(".", "/") for x in layers if x in named):
            if name not in known:
                self.survey.leave_out(name, "the first batch's graph has no plain product with it")
        self._probes = Probes(self.survey.roundings, request.is_training)

    @contextlib.contextmanager
    def _repeatably(self) -> Iterator[None]:
        """Each pass drops out the same elements, and none leaves a trace in the model."""
        buffers = [(each, each.clone()) for each in self._model.buffers() if self._model.training]
        torch.clear_autocast_cache()
        with torch.random.fork_rng():
            torch.manual_seed(self._request.seed)
            try:
                yield
            finally:
                torch.clear_autocast_cache()
                for buffer, saved in buffers:
                    buffer.data.copy_(saved)

    def _evaluate(self, batch: Any) -> Tensor:
        loss = self._loss(self._model, *list_arguments(self._loss, batch))
        if not isinstance(loss, Tensor) or loss.numel() != 1 or not loss.is_floating_point():
            kind = (
                f"{loss.dtype}{list(loss.shape)}"
                if isinstance(loss, Tensor)
                else type(loss).__name__
            )
            raise Error(f"the loss must be a tensor of one float, but it is {kind}")
        if loss.grad_fn is None:
            raise Error("the loss has no gradient; compute it from the model, outside of no_grad")
        return loss

    def _describe(self, batch: Any, named: dict[str, nn.Parameter]) -> tuple[str, list[str]]:
        """The step as a module, and the parameters that it multiplies by, in whatever way."""

        def step(*_: Tensor) -> list[Any]:
            loss = self._evaluate(batch)
            check_precision(loss.dtype)
            if not self._request.is_training:
                return [loss]
            nodes = get_proxy_mode().tracer.graph.nodes
            count = len(nodes)
            grads = torch.autograd.grad(loss, self._trained, allow_unused=True)
            for node in list(nodes)[count:]:
                node.meta["partitioner_tag"] = "is_backward"
            return [loss, *grads]

        parameters = list(named.values())
        trace = make_fx(step, _hidden.find_decompositions(), _error_on_data_dependent_ops=False)
        with self._repeatably():
            graph = trace(*parameters).graph
        weights = graph.find_nodes(op="placeholder")
        description = Description(graph, weights, [], self._device, has_fp8_attention=False)
        names = _names.find_names(parameters, [self._model], list(named))
        uses = zip(named, _uses.find_products(graph, weights), strict=True)
        multiplied = [name for name, found in uses if not all(x.is_convolution for x in found)]
        return description.spell(names, self._request.is_training, may_join=False), multiplied

    def _tap(self, batch: Any, catcher: Catcher) -> tuple[float, list[tuple[str, Tap]]]:
        layers = self.survey.layers
        grads: dict[int, Tensor] = {}
        with self._repeatably(), catcher:
            loss = self._evaluate(batch)
            found = [(node, x) for node, x in catcher.list_nodes(loss) if x.name in layers]
            for place, (node, _) in enumerate(found):
                node.register_prehook(lambda given, at=place: grads.update({at: given[0]}))
            torch.autograd.grad(loss, [self._weights[x] for x in layers], allow_unused=True)
        return loss.item(), [
            (x.name, tap)
            for place, (_, x) in enumerate(found)
            if grads.get(place) is not None
            for *_, tap in x.split(x.from_result(grads[place]))
        ]

    @contextlib.contextmanager
    def _nudging(self, seed: int) -> Iterator[None]:
        generator = torch.Generator(self._device).manual_seed(seed % 2**63)
        with contextlib.ExitStack() as stack:
            for weight in (self._weights[name] for name in self.survey.layers):
                stack.callback(setattr, weight, "data", weight.data)
                ups = torch.empty_like(weight).bernoulli_(0.5, generator=generator)
                weight.data = ups.mul_(2 * meter.NUDGE).add_(1 - meter.NUDGE).mul_(weight.data)
            yield

    def weigh(self, batch: Any, seed: int) -> tuple[float, Iterator[tuple[str, np.ndarray]]]:
        loss, taps = self._tap(batch, catcher := Catcher(self._weights))
        self._wide_losses[id(batch)] = loss
        with self._nudging(seed):
            nudged = self._tap(batch, Catcher(self._weights, routes=catcher.routes))[1]
        return loss, self._weigh_taps(taps, nudged)

    def _weigh_taps(
        self, taps: Sequence[tuple[str, Tap]], nudged: Sequence[tuple[str, Tap]]
    ) -> Iterator[tuple[str, np.ndarray]]:
        count, is_training = len(self.survey.roundings), self._request.is_training
        others: dict[Any, list[Tap]] = {}
        for name, tap in nudged:
            others.setdefault((name, tap.grad.shape), []).append(tap)
        for name, tap in taps:
            # A router that does not use topk may have sent other tokens to an expert.
            other = (others.get((name, tap.grad.shape)) or [tap]).pop(0)
            with torch.no_grad(), torch.autocast(self._device.type, enabled=False):
                multiply = self._probes.bind(*tap)
                tap, other = (Tap(*(x.float() for x in each)) for each in (tap, other))
                rows = meter.weigh(tap, other, multiply, count, is_training)
                figures = torch.stack([torch.stack(row) for row in rows])
            yield name, figures.cpu().numpy()

    def _multiply(self, picks: dict[str, int], name: str, role: str, *tap: Any) -> Tensor | None:
        pick = picks.get(name, WIDE)
        if pick == WIDE or role not in (candidate := self.survey.candidates[pick]).converted:
            return None
        with torch.autocast(self._device.type, enabled=False):
            return self._probes.bind(*tap)(candidate.rounding, role)

    def _run(self, batch: Any, catcher: Catcher | None) -> tuple[float, Sequence[Tensor]]:
        with self._repeatably(), catcher or contextlib.nullcontext():
            loss = self._evaluate(batch)
            if not self._request.is_training:
                return loss.item(), ()
            if catcher:
                catcher.replace_backward(loss)
            return loss.item(), torch.autograd.grad(loss, self._trained, materialize_grads=True)

    def run(self, choice: Choice, batch: Any) -> Run:
        picks = dict(zip(self.survey.layers, choice.picks, strict=True))
        catcher = Catcher(self._weights, functools.partial(self._multiply, picks))
        loss, grads = self._run(batch, catcher)
        if not self._request.is_training:
            if id(batch) not in self._wide_losses:
                self._wide_losses[id(batch)] = self._run(batch, None)[0]
            return Run(self._wide_losses[id(batch)], loss)
        wide_loss, wide = self._run(batch, None)
        errors = (ours.float() - each for ours, each in zip(grads, wide, strict=True))
        return Run(wide_loss, loss, _sum_squares(errors), _sum_squares(wide))
