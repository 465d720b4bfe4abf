"""Finds a checkpoint's tensors, and pairs codes with their scales."""

import json
import math
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import huggingface_hub
import safetensors

from fp8opt._checkpoint import schemes
from fp8opt._checkpoint.schemes import Scheme
from fp8opt._errors import Error
from fp8opt._runtime import PathLike

INDEX, SINGLE = "model.safetensors.index.json", "model.safetensors"
# What a model needs beside its weights, such as its tokenizer.
COMPANIONS = "*.json", "*.txt", "*.model", "*.jinja", "*.tiktoken", "LICENSE*", "NOTICE*"
_WIDE = "F64", "F32", "F16", "BF16"
_OF_INPUTS = "input_scale", "activation_scale"
_OF_CACHE = re.compile(r".*\.(k|v|kv|q|prob)_scale")
_OF_OTHER_SCHEMES = re.compile(r".*\.(weight_packed|qweight|weight_scale_2|weight\.absmax)")


class Header(NamedTuple):
    file: Path
    dtype: str
    shape: tuple[int, ...]


class Weight(NamedTuple):
    """What comes with some codes."""

    scheme: Scheme
    scale: str
    input_scale: str | None
    # The scheme's, but reversed for a stack that holds [inputs, outputs].
    block: tuple[int, int]


def get_module(name: str) -> str:
    return name.removesuffix(".weight")


def count_blocks(shape: tuple[int, ...], block: tuple[int, int]) -> tuple[int, ...]:
    pairs = zip(shape[-2:], block, strict=True)
    return *shape[:-2], *(-(-size // extent) if extent else 1 for size, extent in pairs)


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise Error(f"cannot read '{path}': {error}") from None
    if not isinstance(content, dict):
        raise Error(f"cannot read '{path}': it holds no JSON object")
    return content


def _list_files(folder: Path) -> dict[str, list[str]]:
    """Each file, with the tensors that the index says it has."""
    if (folder / SINGLE).exists() or not (folder / INDEX).exists():
        return {SINGLE: []}
    files: dict[str, list[str]] = {}
    for name, file in dict(_read_json(folder / INDEX).get("weight_map", {})).items():
        if not isinstance(file, str) or os.path.basename(file) != file:
            raise Error(f"'{folder / INDEX}' puts '{name}' in {file!r}, which is no file's name")
        files.setdefault(file, []).append(name)
    return files


def _download(name: str, revision: str | None) -> Path:
    def fetch(*patterns: str) -> Path:
        chosen: dict[str, Any] = {"allow_patterns": list(patterns), "ignore_patterns": "*/*"}
        return Path(huggingface_hub.snapshot_download(name, revision=revision, **chosen))

    try:
        return fetch(*COMPANIONS, *_list_files(fetch(*COMPANIONS)))
    except huggingface_hub.errors.HFValidationError:
        raise Error(f"'{name}' is neither a folder nor a model's name") from None
    except (OSError, ValueError) as error:
        raise Error(f"'{name}' is neither a folder nor a model on the hub: {error}") from None


class Checkpoint:
    """Opening it reads and checks the headers alone."""

    def __init__(self, source: PathLike, framework: str, revision: str | None = None) -> None:
        is_local = os.path.isdir(source)
        self.folder = Path(source) if is_local else _download(os.fspath(source), revision)
        self.config = _read_json(self.folder / "config.json")
        self.settings = self.config.get("quantization_config") or {}
        if not self.settings and (own := self.folder / "hf_quant_config.json").exists():
            self.settings = {"quant_method": "modelopt", **_read_json(own)}
        self._framework, self._files = framework, dict[Path, Any]()
        self.headers: dict[str, Header] = {}
        for file, promised in _list_files(self.folder).items():
            self._open(self.folder / file, promised)
        self.weights = self._find_weights()
        taken = {name for each in self.weights.values() for name in (each.scale, each.input_scale)}
        # Scales for an FP8 cache of keys and values.
        self.of_cache = list(filter(_OF_CACHE.fullmatch, self.headers)) if self.weights else []
        self.plain = [x for x in self.headers if x not in self.weights and x not in taken]
        self.plain = sorted(set(self.plain).difference(self.of_cache))

    def _open(self, path: Path, promised: list[str]) -> None:
        if not path.is_file():
            held = f", which holds '{promised[0]}'" if promised else f" and '{INDEX}'"
            raise Error(f"'{self.folder}' lacks '{path.name}'{held}")
        try:
            # Pages of a mapped file would stay in memory beside what is made of them.
            self._files[path] = file = safetensors.safe_open(path, self._framework, backend="pread")
        except (OSError, safetensors.SafetensorError) as error:
            last = promised[-1] if promised else _find_last(path)
            held = f"'{last}' in " if last else ""
            raise Error(f"cannot read {held}'{path}', which may be truncated: {error}") from None
        for name in promised or file.keys():
            try:
                part = file.get_slice(name)
            except safetensors.SafetensorError:
                raise Error(f"'{path}' lacks '{name}', which the index puts there") from None
            self.headers[name] = Header(path, part.get_dtype(), tuple(part.get_shape()))

    def read(self, name: str) -> Any:
        return self._files[self.headers[name].file].get_tensor(name)

    def _find_weights(self) -> dict[str, Weight]:
        try:
            find = schemes.read(self.settings)
        except (AttributeError, KeyError, TypeError, ValueError, re.error) as error:
            raise Error(f"faulty quantization_config in '{self.folder}': {error!r}") from None
        weights = {}
        for name in sorted(self.headers, key=lambda x: not _OF_OTHER_SCHEMES.fullmatch(x)):
            header, module = self.headers[name], get_module(name)
            scales = [x for x in (f"{name}_scale_inv", f"{name}_scale") if x in self.headers]
            if header.dtype not in _WIDE and f"{module}.scale" in self.headers:
                scales.append(f"{module}.scale")
            if _OF_OTHER_SCHEMES.fullmatch(name):
                scheme = find(name.rpartition(".")[0])
                _refuse(name, scheme if isinstance(scheme, str) else "packed values")
            is_codes = header.dtype.startswith("F8_") and header.dtype != "F8_E8M0"
            if is_codes or (scales and self.settings):
                weights[name] = self._pair(name, find(module), scales)
        if self.settings and not weights:
            scheme = find("")
            lack = scheme if isinstance(scheme, str) else "FP8, but is stored wide"
            _refuse(next((x for x, y in self.headers.items() if len(y.shape) > 1), ""), lack)
        return weights

    def _pair(self, name: str, scheme: Scheme | str, scales: list[str]) -> Weight:
        header = self.headers[name]
        if isinstance(scheme, str):
            _refuse(name, scheme)
        if header.dtype != "F8_E4M3" or len(header.shape) not in (2, 3):
            _refuse(name, f"{header.dtype} values of the shape {list(header.shape)}")
        assert isinstance(scheme, Scheme)
        if not scales:
            raise Error(f"'{name}' is FP8, but has no '{name}_scale' or '{name}_scale_inv'")
        scale, block = self.headers[scales[0]], scheme.block
        if len(header.shape) == 3 and scale.shape == count_blocks(header.shape, block[::-1]):
            block = block if scale.shape == count_blocks(header.shape, block) else block[::-1]
        expected = count_blocks(header.shape, block)
        if _squeeze(scale.shape) != _squeeze(expected):
            raise Error(
                f"'{scales[0]}' has the shape {list(scale.shape)}, but '{name}' is "
                f"{list(header.shape)}, so its scheme needs {list(expected)}"
            )
        if scale.dtype not in (*_WIDE, "U8", "F8_E8M0"):
            _refuse(scales[0], f"scales of the type {scale.dtype}")
        scheme = scheme._replace(has_exponents=scale.dtype not in _WIDE)
        return Weight(scheme, scales[0], self._find_input_scale(name, scheme), block)

    def _find_input_scale(self, name: str, scheme: Scheme) -> str | None:
        names = [f"{get_module(name)}{x}{kind}" for kind in _OF_INPUTS for x in "._"]
        found = next(filter(self.headers.__contains__, names), None)
        if scheme.inputs == "static" and not found:
            raise Error(f"'{name}' has static input scales, but there is no '{names[0]}'")
        if found and math.prod(self.headers[found].shape) != math.prod(
            self.headers[name].shape[:-2]
        ):
            shape = list(self.headers[found].shape)
            raise Error(f"'{found}' has the shape {shape}, but must be one number for a matrix")
        return found


def check_scale(name: str, least: float, largest: float, *, may_be_zero: bool = True) -> None:
    """A NaN fails each comparison."""
    if not (least >= 0 and largest < math.inf and (least or may_be_zero)):
        raise Error(f"'{name}' holds {least if not least > 0 else largest}, which is no scale")


def _squeeze(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]


def _refuse(name: str, scheme: str) -> None:
    raise Error(f"'{name}' is quantized with {scheme}; fp8opt reads only E4M3 with its scales")


def _find_last(path: Path) -> str | None:
    """The tensor that ends a file which safetensors has refused, if its header is whole."""
    try:
        with path.open("rb") as file:
            size = int.from_bytes(file.read(8), "little")
            header: Mapping[str, Any] = json.loads(file.read(min(size, 10**8)))
        return max(header, key=lambda name: header[name].get("data_offsets", [0]))
    except (OSError, ValueError, AttributeError, TypeError):
        return None
