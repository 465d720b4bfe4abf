"""What a checkpoint's config says of each layer, and what ours say."""

import collections
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from fp8opt._errors import Error

FORMATS = "compressed-tensors", "fp8"
# The rows and columns of a weight that share a scale, where 0 is all.
TENSOR, ROW, TILE, MX = (0, 0), (1, 0), (128, 128), (1, 32)


class Scheme(NamedTuple):
    block: tuple[int, int]
    # "dynamic", "static", or "wide" for weights alone.
    inputs: str = "dynamic"
    # Its scales are exponents of two, in one byte.
    has_exponents: bool = False


# For a module's name, its scheme, or the words for one that fp8opt lacks.
Finder = Callable[[str], Scheme | str]
_MODELOPT = {
    "FP8": Scheme(TENSOR, "static"),
    "FP8_PER_CHANNEL_PER_TOKEN": Scheme(ROW),
    "FP8_PB_WO": Scheme(TILE, "wide"),
    "MXFP8": Scheme(MX),
}


def read(settings: Mapping[str, Any]) -> Finder:
    """From a `quantization_config`."""
    method = settings.get("quant_method")
    if method == "compressed-tensors":
        return _read_groups(list((settings.get("config_groups") or {}).values()))
    if method == "modelopt":
        return lambda module: _read_modelopt(settings.get("quantization", settings), module)
    if method not in ("fp8", "mxfp8"):
        return lambda _: f"quant_method {method!r}" if method else "a config that names none"
    rows, cols = settings.get("weight_block_size") or (MX if method == "mxfp8" else TENSOR)
    inputs = "static" if settings.get("activation_scheme") == "static" else "dynamic"
    return lambda _: Scheme((int(rows), int(cols)), inputs)


def _read_modelopt(settings: Mapping[str, Any], module: str) -> Scheme | str:
    own = (settings.get("quantized_layers") or {}).get(module, settings).get("quant_algo")
    return _MODELOPT.get(str(own).upper(), f"ModelOpt's {own}")


def _read_groups(groups: Sequence[Mapping[str, Any]]) -> Finder:
    """A name comes before a pattern, and that before a class."""
    targets = {target: _read_group(group) for group in groups for target in group["targets"]}
    patterns = {re.compile(x[3:]): scheme for x, scheme in targets.items() if x.startswith("re:")}
    classes = [scheme for target, scheme in targets.items() if re.fullmatch(r"[A-Z]\w*", target)]

    def find(module: str) -> Scheme | str:
        matched = (scheme for pattern, scheme in patterns.items() if pattern.match(module))
        default = targets.get("Linear") or next(iter(classes), "no group of config_groups")
        return targets.get(module) or next(matched, default)

    return find


def _read_group(group: Mapping[str, Any]) -> Scheme | str:
    weights, inputs = group.get("weights") or {}, group.get("input_activations")
    for each in filter(None, (weights, inputs)):
        if (each["num_bits"], each["type"], each.get("symmetric", True)) != (8, "float", True):
            return f"{each['num_bits']}-bit {each['type']} values"
    blocks: dict[str, Any] = {
        "tensor": TENSOR,
        "channel": ROW,
        "group": (1, weights.get("group_size")),
        "block": weights.get("block_structure"),
    }
    if not (block := blocks.get(weights.get("strategy", ""))):
        return f"the strategy {weights.get('strategy')!r}"
    kind = "wide" if not inputs else "dynamic" if inputs.get("dynamic") else "static"
    return Scheme((int(block[0]), int(block[1])), kind)


def spell(format_: str, schemes: Mapping[str, Scheme], wide: Sequence[str]) -> dict[str, Any]:
    """The `quantization_config` for the schemes of some modules, and the others that are wide."""
    modules = collections.defaultdict(list)
    for module, scheme in schemes.items():
        modules[scheme].append(module)
    if format_ == "fp8":
        return _spell_deepseek(modules, wide)
    ordered = sorted(modules, key=lambda scheme: -len(modules[scheme]))
    groups = [_spell_group(x, modules[x] if i else ["Linear"]) for i, x in enumerate(ordered)]
    formats = {group["format"] for group in groups}
    return {
        "quant_method": "compressed-tensors",
        "format": formats.pop() if len(formats) == 1 else "mixed-precision",
        "quantization_status": "compressed",
        "config_groups": {f"group_{i}": group for i, group in enumerate(groups)},
        "ignore": list(wide),
        "kv_cache_scheme": None,
    }


def _spell_deepseek(modules: Mapping[Scheme, list[str]], wide: Sequence[str]) -> dict[str, Any]:
    first = next(iter(modules))
    for scheme, names in modules.items():
        if scheme != first or scheme.block not in (TENSOR, TILE) or scheme.inputs == "wide":
            raise Error(
                "the format 'fp8' has one recipe for all layers, blockwise or per tensor, with "
                f"FP8 inputs, and '{names[0]}' has another; use the format 'compressed-tensors'"
            )
    return {
        "quant_method": "fp8",
        "fmt": "e4m3",
        "activation_scheme": first.inputs,
        "weight_block_size": list(TILE) if first.block == TILE else None,
        **({"scale_fmt": "ue8m0"} if first.has_exponents else {}),
        # transformers reads the first, and vLLM the second.
        "modules_to_not_convert": list(wide),
        "ignored_layers": list(wide),
    }


def _spell_group(scheme: Scheme, targets: Sequence[str]) -> dict[str, Any]:
    rows, cols = scheme.block
    common = {"num_bits": 8, "type": "float", "symmetric": True}
    if scheme.has_exponents:
        common |= {"scale_dtype": "torch.uint8", "zp_dtype": "torch.uint8"}
    by_group = {"strategy": "group", "group_size": cols}
    pairs: dict[Any, Any] = {
        TENSOR: ({"strategy": "tensor"}, {"strategy": "tensor"}),
        ROW: ({"strategy": "channel"}, {"strategy": "token"}),
    }
    weights, inputs = pairs.get(scheme.block, (by_group, by_group))
    if rows > 1:
        weights = {"strategy": "block", "block_structure": [rows, cols]}
    if scheme.inputs == "static":
        inputs = {"strategy": "tensor"}
    activations = {**common, **inputs, "dynamic": scheme.inputs == "dynamic"}
    return {
        "targets": list(targets),
        "format": "mxfp8-quantized" if scheme.has_exponents else "float-quantized",
        "weights": {**common, **weights, "dynamic": False},
        "input_activations": None if scheme.inputs == "wide" else activations,
    }
