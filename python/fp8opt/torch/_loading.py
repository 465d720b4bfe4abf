"""Loads a Hugging Face checkpoint with its weights in FP8."""

import collections
import dataclasses
import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
import transformers
from torch import nn

from fp8opt._checkpoint import schemes
from fp8opt._checkpoint.reader import Checkpoint, check_scale, count_blocks
from fp8opt._errors import Error, warn
from fp8opt._host_state import Layout
from fp8opt._runtime import PathLike
from fp8opt.torch import _freeze, _holders, _names, _plan, _unstacking
from fp8opt.torch._compile import compile
from fp8opt.torch._forms import Form
from fp8opt.torch._joining import KeepCodes
from fp8opt.torch._state import State
from fp8opt.torch._stored import Stored

# The attribute of a model that holds its Origin.
ORIGIN = "_fp8opt_origin"
_RECIPES = {schemes.TENSOR: "current", schemes.ROW: "rowwise", schemes.MX: "mxfp8"}


@dataclasses.dataclass
class Origin:
    """What a model does not hold of the checkpoint that it came from."""

    folder: str
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    # By the name of the codes.
    weights: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    # Of each weight's scale, the type and the shape in the file.
    scales: dict[str, tuple[torch.dtype, torch.Size]] = dataclasses.field(default_factory=dict)
    # The scales of inputs and of the cache.
    others: dict[str, torch.Tensor] = dataclasses.field(default_factory=dict)


def _read_codes(checkpoint: Checkpoint, name: str, dtype: torch.dtype, origin: Origin) -> Stored:
    weight, codes = checkpoint.weights[name], checkpoint.read(name).view(torch.uint8)
    scale, block = checkpoint.read(weight.scale), weight.block
    origin.scales[name] = scale.dtype, scale.shape
    if weight.scheme.has_exponents:
        scale, form = scale.view(torch.uint8), Form("f8E4M3FN", block, "rceil")
        check_scale(weight.scale, 0, float(scale.view(torch.float8_e8m0fnu).float().max()))
    else:
        scale, form = scale.float(), Form("f8E4M3FN", block).fit()
        check_scale(weight.scale, float(scale.min()), float(scale.max()))
    if weight.input_scale:
        origin.others[weight.input_scale] = given = checkpoint.read(weight.input_scale)
        check_scale(weight.input_scale, float(given.min()), float(given.max()), may_be_zero=False)
    if block == schemes.TENSOR and codes.dim() == 2:
        return Stored(codes, scale.reshape(()), form._replace(block=()), dtype)
    return Stored(codes, scale.reshape(count_blocks(codes.shape, block)), form, dtype)


def read_quantizing(
    checkpoint: Checkpoint, forms: Mapping[str, Form]
) -> Iterator[tuple[str, torch.Tensor]]:
    """The tensors that the checkpoint has wide, with one wide weight in memory at a time."""
    for name in checkpoint.plain:
        tensor = checkpoint.read(name)
        yield name, _freeze.hold(tensor, forms[name]) if name in forms else tensor


def _build(
    skeleton: Any, checkpoint: Checkpoint, tensors: dict[str, torch.Tensor], dtype: torch.dtype
) -> Any:
    """transformers renames, joins and ties what it is given, as for any other checkpoint."""
    given = sum(x.numel() for x in tensors.values() if isinstance(x, Stored))
    generation = None
    if skeleton.can_generate() and (checkpoint.folder / "generation_config.json").exists():
        generation = transformers.GenerationConfig.from_pretrained(checkpoint.folder)
    with KeepCodes():
        model, outcome = type(skeleton).from_pretrained(
            None,
            config=skeleton.config,
            state_dict=tensors,
            dtype=dtype,
            generation_config=generation,
            output_loading_info=True,
        )
    if missing := sorted(outcome["missing_keys"]):
        raise Error(f"'{checkpoint.folder}' lacks '{missing[0]}', which {type(model).__name__} has")
    frozen = [each.requires_grad_(False) for each in model.parameters() if isinstance(each, Stored)]
    if (lost := given - sum(each.numel() for each in frozen)) > 0:
        warn(f"transformers has reordered or left out {lost} FP8 values; those it kept are wide")
    _holders.adapt(model)
    return model


def _describe_layer(scheme: schemes.Scheme) -> dict[str, Any]:
    recipe = _RECIPES.get(scheme.block, "mxfp8" if scheme.block[1] == 32 else "blockwise")
    is_static = scheme.inputs == "static" and recipe == "current"
    # No product has blocks of another length.
    is_weight_only = scheme.inputs == "wide" or scheme.block[1] not in (0, 32, 128)
    options = {"weight_only": is_weight_only or None}
    if is_static:
        return {**options, "recipe": "delayed", "cpu_weight_only": False}
    return _freeze.add_recipe(options, recipe)


def _find_options(model: nn.Module, layers: Mapping[str, schemes.Scheme]) -> dict[str, Any]:
    """Each layer runs as the checkpoint has it, and so one that it has wide stays wide."""
    ((common, _),) = collections.Counter(layers.values()).most_common(1)
    named = _names.list_parameters(model)
    wide = [
        x for x in _freeze.list_layers(model) if x in named and not isinstance(named[x], Stored)
    ]
    apart = {name: _describe_layer(scheme) for name, scheme in layers.items() if scheme != common}
    options = {"layers": apart, "exclude": wide or None, "min_size": 0}
    return {**_describe_layer(common), **options}


def _set_input_scales(model: nn.Module, inverses: Mapping[str, float], source: str) -> None:
    length, sites = 1024, [name.replace(".", "/") for name in inverses]
    slots = [{"site": site, "tensor": "input", "format": "e4m3"} for site in sites]
    groups = [{"history_len": length, "slots": slots}]
    layout = Layout.of(json.dumps({"version": 1, "updates": True, "groups": groups}))
    scales, history, steps = layout.zeros()
    given = np.array(list(inverses.values()), np.float32)
    # Training goes on from the amax that the scale stands for.
    scales[:], history[:, -1] = 1 / given, 448 * given
    State(model)._replace(layout, [scales, history, steps], source, strict=True, is_whole=False)


def from_pretrained(
    source: PathLike,
    dtype: torch.dtype | None,
    device: Any,
    revision: str | None,
    attention: str | None,
    options: Any,
) -> Any:
    checkpoint = Checkpoint(source, "pt", revision)
    skeleton = _plan.build_skeleton(checkpoint)
    dtype = dtype or skeleton.config.dtype or torch.float32
    origin = Origin(str(checkpoint.folder.resolve()), checkpoint.settings, checkpoint.weights)
    # One graph for prompts and one for tokens. Their checks would take a tenth of a token's time.
    checks = {"size_asserts": False, "alignment_asserts": False}
    forms, options = {}, {"dynamic": True, "inductor": checks, **options}
    if not checkpoint.weights:
        fits = _freeze.leaves_numerics(options)
        options = _freeze.add_recipe(options, _plan.get_default_recipe(skeleton))
        chosen = _freeze.choose(skeleton, _freeze.resolve(options), fits)
        forms = _plan.spread(chosen, _plan.trace_names(skeleton, checkpoint.headers))
    tensors = {
        name: Stored(x.held, x.scale, x.form, dtype) if isinstance(x, Stored) else x
        for name, x in read_quantizing(checkpoint, forms)
    }
    tensors |= {name: _read_codes(checkpoint, name, dtype, origin) for name in checkpoint.weights}
    origin.others |= {name: checkpoint.read(name) for name in checkpoint.of_cache}
    if checkpoint.of_cache:
        warn(f"'{checkpoint.of_cache[0]}' is for an FP8 cache, but keys and values stay wide")
    # By the name that a wide checkpoint has for them.
    weights = checkpoint.weights
    if _unstacking.is_needed(skeleton):
        count = skeleton.config.get_text_config().num_local_experts
        _unstacking.join(tensors, count, checkpoint.folder)
        weights = {_unstacking.get_stack(name): weight for name, weight in weights.items()}
    model = _build(skeleton, checkpoint, tensors, dtype).to(device)
    if attention:
        model.set_attn_implementation(attention)
    model.name_or_path = model.config.name_or_path = os.fspath(source)
    vars(model)[ORIGIN] = origin
    if not checkpoint.weights:
        return compile(model, **options)

    sources = _plan.trace_names(skeleton, weights)
    layers = {name: weights[parts[0]] for name, parts in sources.items()}
    found = _find_options(model, {name: weight.scheme for name, weight in layers.items()})
    if options.get("recipe") or options.get("config"):
        found = {name: found[name] for name in ("exclude", "min_size")}
    compile(model, **(found | options))
    inverses = {
        name: float(origin.others[weight.input_scale].max())
        for name, weight in layers.items()
        if weight.input_scale and _describe_layer(weight.scheme)["recipe"] == "delayed"
    }
    if inverses:
        _set_input_scales(model, inverses, os.fspath(source))
    return model
