"""Writes FP8 checkpoints, of a model or of a wide checkpoint."""

import functools
import json
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
import tqdm
import transformers
from safetensors.torch import save_file
from torch import nn

from fp8opt._checkpoint import schemes, writer
from fp8opt._checkpoint.reader import COMPANIONS, INDEX, Checkpoint, count_blocks, get_module
from fp8opt._checkpoint.schemes import Scheme
from fp8opt._errors import Error, warn
from fp8opt._runtime import PathLike
from fp8opt.torch import _call, _coverage, _freeze, _loading, _owners, _plan, _unstacking
from fp8opt.torch._budget import Budget, search_checkpoint
from fp8opt.torch._compilation import HANDLE
from fp8opt.torch._forms import Form
from fp8opt.torch._joining import spread_rows
from fp8opt.torch._loading import ORIGIN, Origin
from fp8opt.torch._state import State
from fp8opt.torch._stored import Stored, widen

_CONFIGS = "config.json", "hf_quant_config.json", INDEX


def _choose_format(model: Any, given: str | None) -> str:
    if given not in (None, *schemes.FORMATS):
        raise Error(f"the format is {' or '.join(map(repr, schemes.FORMATS))}, not {given!r}")
    if not _plan.has_transposed_layers(model):
        return given or "compressed-tensors"
    if given == "compressed-tensors":
        raise Error("compressed-tensors cannot hold layers such as GPT-2's; use the format 'fp8'")
    warn(
        "on a GPU, transformers loads such layers as GPT-2's only with "
        "FineGrainedFP8Config(dequantize=True)"
    )
    return "fp8"


def _drop_ragged(
    model: Any, forms: dict[str, Form], shapes: Mapping[str, Any], format_: str
) -> None:
    """transformers misreads or refuses the blocks at the edges that these would have."""
    has_transposed = any(map(_freeze.is_transposed, model.modules()))
    axes = (-2, -1) if format_ == "fp8" or has_transposed else (-1,)
    ragged = [
        name
        for name, form in forms.items()
        for axis in axes
        if form.block and 1 < form.block[axis] < shapes[name][axis]
        if shapes[name][axis] % form.block[axis]
    ]
    if ragged:
        size = " by ".join(map(str, shapes[ragged[0]]))
        problem = f"'{ragged[0]}' is {size}, which its blocks do not divide"
        if set(ragged) == forms.keys():
            raise Error(f"{problem}, and so is every other weight; use the recipe rowwise")
        more = len(set(ragged)) - 1
        warn(f"{problem}, so it is written wide" + f", with {more} more" * bool(more))
    for name in set(ragged):
        del forms[name]


def _find_inputs(model: nn.Module, names: list[str], options: Mapping[str, str]) -> dict[str, str]:
    """Of each layer: whether its inputs are "wide", "dynamic" or "static"."""
    call = _call.Call(model, None, is_training=False)
    with _call.enter(call):
        recipes = _coverage.ask_recipes(call, names, options)
    scales, kinds = State(model).scales() if HANDLE in vars(model) else {}, {}
    for name, recipe in zip(names, recipes, strict=True):
        is_static = recipe.get("recipe") == "delayed" and _get_slot(name) in scales
        kinds[name] = "wide" if recipe.get("weight-only") else "static" if is_static else "dynamic"
    return kinds


def _get_slot(name: str) -> str:
    return f"{name.replace('.', '/')}/input"


class _Encoder:
    """Gives each weight's tensors as a format has them, and notes what the config must say."""

    def __init__(self, model: Any, format_: str, origin: Origin) -> None:
        self._format, self._origin = format_, origin
        self._is_own_format = origin.settings.get("quant_method") == format_
        self._unstacks = format_ != "fp8" and _unstacking.is_needed(model)
        self.schemes: dict[str, Scheme] = {}

    def drop_stacks(
        self, forms: dict[str, Form], list_parts: Callable[[str], Mapping[str, Any]]
    ) -> None:
        """transformers ignores the scales of experts that share a tensor of the checkpoint."""
        stacks = [
            name
            for name in forms
            for key, part in list_parts(name).items()
            if len(part.shape) == 3 and not (self._unstacks and _unstacking.is_stack(key))
        ]
        if stacks:
            warn(
                f"transformers cannot read FP8 experts that share a tensor, so '{stacks[0]}' and "
                "its like are written wide. If only fp8opt will load them, give fp8opt_only=True "
                "or --fp8opt-only"
            )
        for name in set(stacks):
            del forms[name]

    def unstack(self, tensors: Mapping[str, Any]) -> dict[str, Any]:
        """From the tensors that a wide checkpoint has to those that the format has."""
        parts = {}
        for name, x in tensors.items():
            if not (self._unstacks and _unstacking.is_stack(name)):
                parts[name] = x
                continue
            split, x = functools.partial(_unstacking.split, name), _unstacking.transpose(x)
            if isinstance(x, Stored):
                parts |= _split(split, name, x, self._origin)
            else:
                parts |= {key: part.clone() for key, part in split(x).items()}
        return parts

    def encode(
        self, name: str, x: Stored, inputs: str, input_scale: float | None = None
    ) -> dict[str, torch.Tensor]:
        if x.form.element != "f8E4M3FN":
            raise Error(f"a checkpoint holds E4M3, but '{name}' is {x.form.element}")
        rows, cols = x.form.block or schemes.TENSOR
        if x.dim() == 3:
            # A scheme speaks of [outputs, inputs].
            rows, cols = (cols, rows) if cols == 1 else (rows, cols)
        self.schemes[get_module(name)] = Scheme((rows, cols), inputs, x.form.rule != "ratio")
        is_deepseek, scale = self._format == "fp8", x.scale
        names = f"{name}_scale{'_inv' * is_deepseek}", self._name_input_scale(name)
        if self._is_own_format and name in self._origin.weights:
            names = self._origin.weights[name].scale, self._origin.weights[name].input_scale or ""
            scale = _narrow_exactly(scale, self._origin.scales[name][0])
            scale = scale.reshape(self._origin.scales[name][1])
        elif not is_deepseek:
            scale = _narrow_exactly(scale.reshape(scale.shape or 1), x.dtype)
        tensors = {name: x.held.view(torch.float8_e4m3fn), names[0]: scale}
        if inputs == "static":
            tensors[names[1] or self._name_input_scale(name)] = self._spell_input(name, input_scale)
        return {key: tensor.to("cpu", copy=True).contiguous() for key, tensor in tensors.items()}

    def _name_input_scale(self, name: str) -> str:
        return f"{get_module(name)}.{'activation' if self._format == 'fp8' else 'input'}_scale"

    def _spell_input(self, name: str, scale: float | None) -> torch.Tensor:
        """The state has the reciprocal of what was read, which may not lead back to it."""
        weight = self._origin.weights.get(name)
        read = self._origin.others.get(weight.input_scale) if weight else None
        if read is None or (scale and (1 / read.float()).item() != scale):
            read = 1 / torch.tensor(scale, dtype=torch.float32)
        elif self._is_own_format:
            return read
        return read.reshape(() if self._format == "fp8" else 1)

    def finish(self, folder: Path, config: dict[str, Any], wide: Mapping[str, Any]) -> None:
        if not self.schemes:
            raise Error("no weight is in FP8 under these options, so there is nothing to write")
        modules = sorted(set(map(get_module, [*wide, *self.unstack(wide)])))
        settings = schemes.spell(self._format, self.schemes, modules)
        if self._is_own_format and "kv_cache_scheme" in self._origin.settings:
            settings["kv_cache_scheme"] = self._origin.settings["kv_cache_scheme"]
        writer.write_json(folder / "config.json", {**config, "quantization_config": settings})

    def list_cache_scales(self) -> dict[str, torch.Tensor]:
        inputs = {weight.input_scale for weight in self._origin.weights.values()}
        others = self._origin.others.items() if self._is_own_format else ()
        return {name: tensor for name, tensor in others if name not in inputs}


def _narrow_exactly(scale: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    if scale.dtype == torch.uint8:
        return scale.view(dtype) if dtype.itemsize == 1 else scale
    return scale.to(dtype) if torch.equal(scale.to(dtype).float(), scale) else scale


def _split(
    split: Callable[[torch.Tensor], dict[str, torch.Tensor]], name: str, x: Stored, origin: Origin
) -> dict[str, Stored]:
    """Each part gets back the blocks that it was read with, which joining may have cut."""
    codes = split(x.held)
    if [each.shape for each in codes.values()] == [x.shape]:
        return dict.fromkeys(codes, x)
    parts = {}
    for key, scale in split(spread_rows(x).scale).items():
        block = origin.weights[key].scheme.block if key in origin.weights else x.form.block
        rows, cols = block or schemes.TENSOR
        held, form = codes[key].contiguous(), x.form._replace(block=(rows, cols))
        part = Stored(held, scale[..., :: rows or len(held), :], form, x.dtype)
        fits = part.scale.shape == count_blocks(held.shape, (rows, cols))
        if not fits or not torch.equal(spread_rows(part).scale, scale):
            raise Error(
                f"the blocks of '{name}' cross the edges of '{key}'; use the recipe rowwise"
            )
        is_whole = not rows and not cols
        whole = Stored(held, part.scale.reshape(-1)[0], form._replace(block=()), x.dtype)
        parts[key] = whole if is_whole else part
    return parts


def _list_wide(model: Any, narrow: Iterable[str]) -> dict[str, torch.Tensor]:
    """Blanks, by both names, since transformers matches the model's and vLLM the checkpoint's."""
    layers, narrow = _freeze.list_layers(model), set(narrow)
    routers = (
        k for k, _ in model.named_parameters() if k.endswith(("gate.weight", "router.weight"))
    )
    wide = [name for name in (*layers, *routers) if name not in narrow]
    blanks = {name: torch.empty(model.get_parameter(name).shape, device="meta") for name in wide}
    parts = (_plan.split(model, name, blank) for name, blank in blanks.items())
    return blanks | {key: part for each in parts for key, part in each.items()}


def _copy_companions(source: Path, folder: Path) -> None:
    for path in (x for pattern in COMPANIONS for x in source.glob(pattern) if x.is_file()):
        if path.name not in _CONFIGS and not path.name.endswith(".index.json"):
            shutil.copyfile(path, folder / path.name)


def _list_tensors(model: Any) -> dict[str, torch.Tensor]:
    """A tied weight is written once."""
    tensors = model.state_dict(keep_vars=True)
    if any(map(_owners.is_dtensor, tensors.values())):
        raise Error("save_pretrained takes a whole model; load a full state_dict into a plain one")
    for target, source in (getattr(model, "all_tied_weights_keys", None) or {}).items():
        if source in tensors and tensors.get(target) is tensors[source]:
            del tensors[target]
    return {name: tensor.detach() for name, tensor in tensors.items()}


def save_pretrained(
    model: Any, folder: PathLike, format_: str | None, given: Any, *, fp8opt_only: bool
) -> None:
    has_adapters = getattr(model, "peft_config", None) and any(
        ".base_layer." in name for name, _ in model.named_parameters()
    )
    if has_adapters or not isinstance(model, transformers.PreTrainedModel):
        hint = "; save its adapters by themselves, or call merge_and_unload()" * bool(has_adapters)
        raise Error(f"expected a plain model of transformers, not {type(model).__name__}{hint}")
    format_, origin = _choose_format(model, format_), vars(model).get(ORIGIN) or Origin("")
    default = "blockwise" if format_ == "fp8" else "rowwise"
    options = _freeze.get_own_options(model) if HANDLE in vars(model) and not given else {}
    fits = not options and _freeze.leaves_numerics(given)
    if not options or (format_ == "fp8" and options.get("recipe") not in ("delayed", "blockwise")):
        kept = {name: options[name] for name in options.keys() & {"include", "exclude"}}
        options = _freeze.resolve(_freeze.add_recipe(kept | given, default))
    tensors, forms = _list_tensors(model), _freeze.choose(model, options, fits)
    frozen = {name: x.form for name, x in tensors.items() if isinstance(x, Stored)}
    frozen = {name: form for name, form in frozen.items() if form.is_codes}
    # What a checkpoint had in FP8 is written as it was.
    chosen, read = (dict(forms), frozen) if origin.weights else (forms | frozen, {})
    _drop_ragged(model, chosen, {name: x.shape for name, x in tensors.items()}, format_)
    encoder = _Encoder(model, format_, origin)
    if not fp8opt_only:
        encoder.drop_stacks(chosen, functools.partial(_plan.split_blank, model))
    narrow = [name for name in tensors if name in chosen or name in read]
    inputs, scales = _find_inputs(model, narrow, options), State(model).scales()

    def list_groups() -> Iterator[dict[str, torch.Tensor]]:
        wide = {k: widen(x).cpu() for k, x in tensors.items() if k not in inputs}
        for name, tensor in encoder.unstack(_plan.split_all(model, wide)).items():
            yield {name: tensor.clone(memory_format=torch.contiguous_format)}
        for name in narrow:
            x: Any = _freeze.hold(tensors[name], forms[name]) if name in forms else tensors[name]
            split = functools.partial(_plan.split, model, name)
            parts = encoder.unstack(_split(split, name, x, origin))
            for key, part in parts.items():
                # Experts run wide, so only the checkpoint that they came from knows their inputs.
                is_known = len(parts) > 1 and key in origin.weights
                kind = origin.weights[key].scheme.inputs if is_known else inputs[name]
                scale = None if is_known else scales.get(_get_slot(name))
                yield encoder.encode(key, part, kind, scale)
        yield encoder.list_cache_scales()

    with writer.draft(folder) as draft:
        writer.write_shards(draft, list_groups(), save_file)
        if origin.folder:
            _copy_companions(Path(origin.folder), draft)
        if model.can_generate():
            model.generation_config.save_pretrained(draft)
        config = json.loads(model.config.to_json_string())
        config |= {"architectures": [type(model).__name__], "dtype": str(model.dtype)[6:]}
        encoder.finish(draft, config, _list_wide(model, narrow))


def convert(
    source: PathLike,
    folder: PathLike,
    format_: str | None,
    revision: str | None,
    given: Any,
    budget: Budget | None,
    *,
    fp8opt_only: bool,
) -> tuple[int, int]:
    """Returns the number of weights in FP8, and the bytes of the tensors that were written."""
    with writer.draft(folder) as draft:
        checkpoint = Checkpoint(source, "pt", revision)
        if checkpoint.weights:
            raise Error(f"'{next(iter(checkpoint.weights))}' is FP8 already")
        skeleton = _plan.build_skeleton(checkpoint)
        format_ = _choose_format(skeleton, format_)
        default = "blockwise" if format_ == "fp8" else "rowwise"
        if budget:
            plan = search_checkpoint(skeleton, checkpoint.folder, budget, given, default)
            plan.save(draft / "fp8_recipe.yaml")
            plan.save_report(draft / "fp8_search.html")
            given = plan.options
        options = _freeze.resolve(_freeze.add_recipe(given, default))
        traced = _plan.trace_names(skeleton, checkpoint.headers)
        chosen = _freeze.choose(skeleton, options, _freeze.leaves_numerics(given))
        forms = _plan.spread(chosen, traced)
        _drop_ragged(skeleton, forms, {k: x.shape for k, x in checkpoint.headers.items()}, format_)
        encoder = _Encoder(skeleton, format_, Origin(""))
        if not fp8opt_only:
            encoder.drop_stacks(forms, lambda name: {name: checkpoint.headers[name]})
        narrow = [name for name, parts in traced.items() if forms.keys() >= set(parts)]
        inputs = _plan.spread(_find_inputs(skeleton, narrow, options), traced)
        forms = {name: forms[name] for name in inputs}
        read = _loading.read_quantizing(checkpoint, forms)
        groups = (
            encoder.encode(key, x, inputs[name]) if isinstance(x, Stored) else {key: x}
            for name, whole in tqdm.tqdm(read, "Converting", len(checkpoint.plain), unit="tensor")
            for key, x in encoder.unstack({name: whole}).items()
        )
        writer.write_shards(draft, groups, save_file)
        _copy_companions(checkpoint.folder, draft)
        encoder.finish(draft, checkpoint.config, _list_wide(skeleton, narrow))
        return len(encoder.schemes), sum(
            each.stat().st_size for each in draft.glob("*.safetensors")
        )
