"""Which of a model's weights run in FP8, and why the others do not."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import nn

from fp8opt._compiler import compile_module
from fp8opt._errors import Error, warn
from fp8opt.torch import _names, _target
from fp8opt.torch._call import Call, enter
from fp8opt.torch._cells import Record, Use, get_record
from fp8opt.torch._describe import spell_products
from fp8opt.torch._experts import hides_products
from fp8opt.torch._module import Module, Op
from fp8opt.torch._owners import list_records
from fp8opt.torch._peers import get_rank
from fp8opt.torch._uses import Product

EAGER = "Dynamo left it to eager mode"
_KINDS = {"training": True, "evaluation": False}
_SHOWN = 8


def describe_use(products: Sequence[Product], gemms: Sequence[Mapping[str, Any]], why: str) -> Use:
    """`gemms` are the report's entries for a weight's sites, and `why` is for one with none."""
    work = sum(product.work for product in products)
    if gemms:
        converted = {gemm["site"] for gemm in gemms if gemm["converted"]}
        reasons = (gemm["reason"] for gemm in gemms if gemm["site"] not in converted)
        return Use(work, next(reasons, None), is_missed=False)
    if all(product.is_convolution for product in products):
        return Use(work, "it is a convolution's", is_missed=False)
    why = why or f"fp8-opt cannot convert its product in the op {products[0].op}"
    return Use(work, why, is_missed=True)


def list_weights(model: nn.Module) -> list[dict[str, Any]]:
    """The report's `weights`."""
    weights = []
    for name, (parameter, record) in list_records(model).items():
        if parameter.dim() > 1 or record.uses:
            kinds = {kind: _describe(record, flag) for kind, flag in _KINDS.items()}
            weights.append({"name": name, "shape": list(parameter.shape), **kinds})
            if record.gather is not None:
                why = {"reason": record.gather} if record.gather else {}
                weights[-1]["gather"] = {"converted": not why, **why}
    for kind in _KINDS:
        if any(each[kind] for each in weights):
            unused = {"converted": False, "work": 0, "reason": "no product has read it"}
            for each in weights:
                each[kind] = each[kind] or dict(unused)
    return weights


def _describe(record: Record, is_training: bool) -> dict[str, Any] | None:
    if not (uses := record.get_uses(is_training)):
        return None
    entry = {"converted": True, "work": sum(use.work for use in uses)}
    reasons = ({"converted": False, "reason": use.reason} for use in uses if use.reason)
    return entry | next(reasons, {})


def announce(call: Call, quiet: bool) -> None:
    """Prints the line of a first step."""
    is_training = call.is_training
    uses = [record.get_uses(is_training) for _, record in list_records(call.model).values()]
    uses = [each for each in uses if each]
    count = sum(not any(use.reason for use in each) for each in uses)
    work = sum(use.work for each in uses for use in each)
    narrow = sum(use.work for each in uses for use in each if not use.reason)
    # Only all of the work is 100%.
    share = 100 * narrow // max(work, 1)
    kind = "training" if is_training else "evaluation"
    line = f"{count} of {len(uses)} weights, {share}% of the products' work, in FP8 for {kind}"
    if not count and uses:
        line += f"; for the first, {next(use.reason for use in uses[0] if use.reason)}"
    if not quiet and not get_rank():
        print(f"fp8opt: {line}")


def note_eager_products(call: Call, products: Sequence[tuple[torch.Tensor, Product]]) -> None:
    for parameter, product in products:
        use = describe_use([product], [], EAGER)
        get_record(parameter).add_use(call.number, call.is_training, use)


def find_missed(call: Call) -> list[tuple[str, str]]:
    """The weights whose products fp8-opt never saw, each with the reason."""
    missed = {
        name: str(use.reason)
        for name, parameter in _names.list_parameters(call.model).items()
        for use in get_record(parameter).get_uses(call.is_training)
        if use.is_missed and parameter.dim() > 1
    }
    return list(missed.items())


def ask_options(
    call: Call, wanted: Sequence[str], options: Mapping[str, str]
) -> list[dict[str, Any]]:
    """For each wanted weight, the report's entry for a plain product with it."""
    return json.loads(_probe(call, wanted, options).attributes["fp8.report"])["gemms"]


def exclude_kept_layers(model: nn.Module, options: Mapping[str, str]) -> dict[str, str]:
    """Turns `keep-first` and `keep-last` into names, since a graph may hold any part of a model."""
    rest = {key: value for key, value in options.items() if key not in ("keep-first", "keep-last")}
    names, call = list(_names.list_matrices(model)), Call(model, None, is_training=True)
    if rest == options or not names:
        return rest
    with enter(call):
        answers = zip(names, *(ask_options(call, names, x) for x in (rest, options)), strict=True)
        kept = [name for name, a, b in answers if a["converted"] and not b["converted"]]
    patterns = filter(None, [rest.get("exclude"), *kept])
    return {**rest, "exclude": ",".join(patterns)} if kept else rest


def ask_recipes(
    call: Call, wanted: Sequence[str], options: Mapping[str, str]
) -> list[dict[str, Any]]:
    """For each wanted weight, the recipe that options give it."""
    if not wanted:
        return []
    report = json.loads(_probe(call, wanted, options).attributes["fp8.report"])
    return [gemm.get("recipe", report["recipe"]) for gemm in report["gemms"]]


def find_weight_casts(
    call: Call, wanted: Sequence[str], options: Mapping[str, str]
) -> list[Op | None]:
    """For each wanted weight, its `fp8.quantize` in such a product."""
    module = _probe(call, wanted, options)
    casts = {op.operands[0]: op for op in module.ops if op.name == "quantize"}
    return [casts.get(argument) for argument in module.arguments[: len(wanted)]]


def _probe(call: Call, wanted: Sequence[str], options: Mapping[str, str]) -> Module:
    named = _names.list_parameters(call.model)
    parameters = [named[name] for name in wanted]
    names = _names.find_names(parameters, _names.find_models(), wanted)
    # A pattern may be meant for a site that only the real graph has.
    guesses = {
        f"{name}#2": _names.guess_sites([name], len(parameter) * (parameter.dim() == 3))
        for name, parameter in zip(wanted, parameters, strict=True)
    }
    names = names._replace(
        others=[*names.others, *guesses], spellings={**names.spellings, **guesses}
    )
    text = spell_products(names, [parameter.shape for parameter in parameters], call.is_training)
    dropped = "strict", "weights", "param-gather", "reuse-weights"
    settings = {key: value for key, value in options.items() if key not in dropped}
    settings = _target.without_kernels(_target.add_options(settings, parameters[0].device))
    settings["target"] = "dialect"
    return Module(compile_module(text, settings, as_op_list=True, may_be_wide=True))


def check_experts(holders: Sequence[nn.Module], options: Mapping[str, str]) -> None:
    """The backend alone sees no more of hidden experts than the router beside them."""
    if not any(hides_products(child) for holder in holders for child in holder.children()):
        return
    model = next(x for x in (*_names.find_models(), *holders) if set(x.modules()) & {*holders})
    hidden = {id(p) for x in model.modules() if hides_products(x) for p in x.parameters()}
    named = _names.list_parameters(model).items()
    why = "torch.compile cannot see into these experts; use fp8opt.torch.compile(model)"
    with enter(call := Call(model, None, torch.is_grad_enabled())):
        check(call, [(name, why) for name, p in named if id(p) in hidden and p.dim() == 3], options)


def check(call: Call, missed: Sequence[tuple[str, str]], options: Mapping[str, str]) -> None:
    """Refuses, or warns of, the missed weights that the options would have in FP8."""
    gemms = ask_options(call, [name for name, _ in missed], options)
    wanted = [pair for pair, gemm in zip(missed, gemms, strict=True) if gemm["converted"]]
    if not wanted:
        return
    listed = ", ".join(f"'{name}'" for name, _ in wanted[:_SHOWN])
    listed += f" and {len(wanted) - _SHOWN} more" if len(wanted) > _SHOWN else ""
    message = f"the products of {listed} stay in high precision: {wanted[0][1]}"
    if wanted[0][1] == EAGER:
        message += ". TORCH_LOGS=graph_breaks,recompiles shows why"
    if options.get("strict") == "on":
        raise Error(f"strict is on, but {message}. To accept that, name them in exclude")
    warn(message)
