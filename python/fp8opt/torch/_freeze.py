"""Holds a model's weights as FP8 codes alone."""

import re
from collections.abc import Iterator, Mapping, Sized
from typing import Any

from torch import nn

from fp8opt._errors import Error
from fp8opt.torch import _backend, _call, _coverage, _holders, _names, _owners
from fp8opt.torch._cells import RECORDS
from fp8opt.torch._compilation import HANDLE
from fp8opt.torch._compile import Model, compile
from fp8opt.torch._forms import Form
from fp8opt.torch._names import WITHOUT_PRODUCTS
from fp8opt.torch._stored import Stored

# Those of `compile` that are not fp8-opt's.
_OF_PYTORCH = "mode", "dynamic", "fullgraph", "quiet", "inductor"
_OF_NUMERICS = "recipe", "config", "format", "pow2", "weight_pow2", "input_pow2", "dpa", "mha"
_ADAPTER = re.compile(r"lora_|adapter")


def freeze(model: Model, **options: Any) -> Model:
    """Replaces the model's weights by their FP8 codes, compiles it in place, and returns it.

    `options` are those of `compile`, and the recipe is rowwise unless they have one. A model that
    is compiled keeps its own, if none are given. Frozen weights are not trained.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"expected a torch.nn.Module, but got {type(model).__name__}")
    _owners.link_if_sharded(model)
    if any(_owners.is_dtensor(each) or each.is_meta for each in model.parameters()):
        raise Error("freeze takes a model whose weights are loaded, and not yet sharded")
    keeps_own = HANDLE in vars(model) and not options
    fits = not keeps_own and leaves_numerics(options)
    options = options if keeps_own else add_recipe(options, "rowwise")
    forms = choose(model, get_own_options(model) if keeps_own else resolve(options), fits)
    named = _names.list_parameters(model)
    if not all(_holders.is_free(named[name]) for name in forms):
        raise Error(
            "DistributedDataParallel or a graph of autograd still holds the weights; freeze the "
            "model before wrapping it, and delete the last loss"
        )
    for name, form in forms.items():
        parameter = named[name].requires_grad_(False)
        parameter.grad = None
        _holders.replace(parameter, hold(parameter, form))
    _holders.adapt(model)
    return model if keeps_own else compile(model, **options)


def hold(x: Any, form: Form) -> Stored:
    """Experts share no scale."""
    return Stored.hold(x, form._replace(block=(0, 0)) if x.dim() == 3 and not form.block else form)


def leaves_numerics(options: Mapping[str, Any]) -> bool:
    """Whether the user leaves it to us how to round."""
    return all(options.get(name) is None for name in _OF_NUMERICS)


def add_recipe(options: Mapping[str, Any], recipe: str) -> dict[str, Any]:
    if options.get("recipe") is not None or options.get("config") is not None:
        return {**options}
    if not leaves_numerics(options):
        return {**options, "recipe": recipe}
    # A CPU gains nothing from FP8 inputs. On a GPU, their largest elements are best kept exact.
    exact = {} if recipe == "mxfp8" else {"input_pow2": False}
    return {"cpu_weight_only": True, **exact, **options, "recipe": recipe}


def resolve(options: Mapping[str, Any]) -> dict[str, str]:
    return _backend.read_settings(
        {k: v for k, v in options.items() if k not in _OF_PYTORCH}
    ).options


def get_own_options(model: nn.Module) -> dict[str, str]:
    return dict(vars(model)[HANDLE].compilation.options)


def is_frozen(x: Any) -> bool:
    return isinstance(x, Stored) and x.form.is_codes


def is_transposed(module: nn.Module) -> bool:
    """GPT-2's layers hold [inputs, outputs], and so do some models' experts."""
    is_known = type(module).__name__ in ("Conv1D", "Llama4TextExperts")
    return is_known or bool(getattr(module, "is_transposed", False))


def _orient(form: Form, module: nn.Module) -> Form:
    """From the form of a weight that holds [outputs, inputs]."""
    if is_transposed(module):
        return form.transpose()
    if isinstance(module, nn.Linear) or hasattr(module, "is_transposed") or not form.block:
        return form
    # Nothing says which axis of this stack its product sums, and squares serve either.
    return form._replace(block=(max(form.block) if all(form.block) else 128,) * 2)


def list_layers(model: nn.Module) -> dict[str, nn.Module]:
    """The names of the weights that can be frozen, each with its module."""
    layers = {}
    for name in _names.list_parameters(model, with_ties=True):
        path, _, own = name.rpartition(".")
        module = model.get_submodule(path)
        rank = module._parameters[own].dim()
        is_linear = isinstance(module, nn.Linear) or type(module).__name__ == "Conv1D"
        if (is_linear and own == "weight") or (rank == 3 and path.endswith("experts")):
            layers[name] = module
    return layers


def _count_experts(block: nn.Module) -> set[int]:
    """The lengths of the block's lists of experts, and of its stacks."""
    children = {k: x for k, x in block.named_children() if not isinstance(x, WITHOUT_PRODUCTS)}
    own = (p for x in (block, *children.values()) for p in x.parameters(recurse=False))
    lists = (x for name, x in children.items() if "expert" in name and isinstance(x, Sized))
    return {len(each) for each in (*lists, *(p for p in own if p.dim() == 3))}


def _list_routers(model: nn.Module) -> Iterator[nn.Parameter]:
    """A router lies in a module of that name, or beside experts, with an output for each."""
    for path, block in model.named_modules():
        if path.endswith("router"):
            yield from block.parameters()
        counts = _count_experts(block)
        for child in (x for name, x in block.named_children() if counts and "expert" not in name):
            layers = (x for x in (child, *child.children()) if isinstance(x, nn.Linear))
            yield from (layer.weight for layer in layers if layer.out_features in counts)


def _find_kept(model: nn.Module, options: Mapping[str, str]) -> set[int]:
    """What `keep-layers` would find by structure, which takes a graph."""
    if "include" in options:
        return set()
    kinds, named = options.get("keep-layers", "head,router,adapter"), _names.list_parameters(model)
    kept = [p for name, p in named.items() if "adapter" in kinds and _ADAPTER.search(name)]
    if "router" in kinds:
        kept += _list_routers(model)
    if "head" in kinds:
        head: Any = getattr(model, "get_output_embeddings", lambda: None)()
        tables = (each for each in model.modules() if isinstance(each, nn.Embedding))
        kept += [module.weight for module in (*tables, head) if hasattr(module, "weight")]
    # A model that has run has had its graphs.
    for parameter in filter(RECORDS.__contains__, named.values()):
        uses = [use for _, each in RECORDS[parameter].uses.values() for use in each]
        kept += [parameter] if any("keep-layers" in (use.reason or "") for use in uses) else []
    return set(map(id, kept))


def choose(model: nn.Module, options: Mapping[str, str], fits: bool) -> dict[str, Form]:
    """The weights that options have in FP8, unless they are already. Rows may get fitted scales."""
    layers, kept = list_layers(model), _find_kept(model, options)
    wanted = [
        name
        for name, parameter in _names.list_parameters(model).items()
        if name in layers and id(parameter) not in kept and not is_frozen(parameter)
    ]
    # With weight-only, no layer stays wide for being slow.
    settings = _coverage.exclude_kept_layers(model, options)
    settings.pop("calibrate", None)
    call = _call.Call(model, None, is_training=False)
    with _call.enter(call):
        probe = {**settings, "weight-only": "on"}
        casts = _coverage.find_weight_casts(call, wanted, probe) if wanted else []
    pairs = zip(wanted, casts, strict=True)
    forms = {name: _orient(Form.find(cast), layers[name]) for name, cast in pairs if cast}
    return {name: form.fit() if fits else form for name, form in forms.items()}
