"""Runs fp8-opt, unless the cache has its answer."""

import contextlib
import functools
import hashlib
import importlib.metadata
import json
import os
import platform
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from fp8opt import _cache, _home, _options, _runtime
from fp8opt._device import Card, DriverError
from fp8opt._errors import Error, warn

_DIAGNOSTIC = re.compile(r"^(?:.*?: )?(error|warning|note|remark): (.*)")
# No user wrote the module, so a place in it, the line there and a dump of its op say nothing.
_PLACES = re.compile(
    r"^.*see current operation.*\n?|^<(?:unknown|stdin)>[:\d]* (?:error: )?|\n.*\n *\^$", re.M
)
_FILES = "tuning", "default-tuning"
# A kernel that had no chance to earn trust, say on a card that was full, gets another next time.
_UNCHECKED = b"could not be checked"


@functools.cache
def _describe_machine() -> list[str]:
    facts = [platform.machine()]
    with contextlib.suppress(OSError):
        first_core = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
        facts += re.findall(r"^(?:model|flags|Features|CPU part).*", first_core, re.MULTILINE)
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        facts.append(importlib.metadata.version("triton"))
    return facts


def _cache_key(module: bytes, options: Mapping[str, str]) -> str | None:
    """None if the compiler has to run: to write files, or to say what is wrong."""
    if "report" in options or "dump-kernels" in options:
        return None
    # The compiler runs parts of this package, so they belong to its identity.
    tools = [_runtime.compiler_path(), _runtime.library_path()]
    tools += sorted(Path(__file__).parent.rglob("*.py"))
    facts = [
        _options.to_text(options),
        [(str(tool), tool.stat().st_size, tool.stat().st_mtime_ns) for tool in tools],
        sorted(item for item in os.environ.items() if item[0].startswith(("NVTE_", "TRITON_"))),
        os.environ.get("FP8_PYTHON"),
        _describe_machine(),
    ]
    if options.get("check-device", "").isdecimal():
        try:
            facts.append(Card(int(options["check-device"])).identify())
        except DriverError:
            return None
    for path in (options[name] for name in _FILES if name in options):
        # A pipe can be read only once, and that is for the compiler to do.
        if not os.path.isfile(path) or not os.access(path, os.R_OK):
            return None
        facts.append(hashlib.sha256(Path(path).read_bytes()).hexdigest())
    return hashlib.sha256(json.dumps(facts).encode() + module).hexdigest()


def _read_diagnostics(stderr: str) -> list[tuple[str, str]]:
    """Pairs of severity and message, without the places and dumps of IR that no user wrote."""
    found = (_DIAGNOSTIC.match(line) for line in stderr.splitlines())
    pairs = [(match[1], match[2]) for match in found if match]
    return list(dict.fromkeys(pair for pair in pairs if "see current operation" not in pair[1]))


def _run(flags: list[str], module: bytes = b"") -> tuple[bytes, str]:
    """Returns what the compiler printed, and its diagnostics."""
    command = [str(_runtime.compiler_path()), *flags]
    try:
        done = subprocess.run(command, input=module, capture_output=True, env=_home.environment())
    except (OSError, ValueError) as error:
        raise Error(f"cannot run '{command[0]}': {error}") from None
    stderr = done.stderr.decode(errors="replace").strip()
    if done.returncode < 0:
        raise Error(f"fp8-opt was ended by signal {-done.returncode}\n{stderr[:4000]}")
    if done.returncode:
        lines = _PLACES.sub("", stderr).removeprefix("fp8-opt: error: ").splitlines()
        raise Error("\n".join(line[:1000] for line in lines)[:8000])
    return done.stdout, stderr


def resolve_options(options: Mapping[str, str]) -> dict[str, str]:
    """The options with those of their config file, each in its one spelling."""
    printed, _ = _run([f"--resolve-options={_options.to_text(options)}"])
    return _options.from_text(os.fsdecode(printed))


def run_passes(text: str, flags: Sequence[str]) -> str:
    """Runs fp8-opt with these flags, and with no cache. Raises its errors."""
    return _run(["-", *flags], text.encode())[0].decode()


def _compile(module: bytes, options: Mapping[str, str], form: str) -> bytes:
    """Returns the warnings as one line of JSON, and then the compiled module."""
    compiled, stderr = _run(["-", f"--fp8-pipeline={_options.to_text(options)}", form], module)
    warnings = [text for severity, text in _read_diagnostics(stderr) if severity == "warning"]
    return json.dumps(warnings).encode() + b"\n" + compiled


def compile_module(
    text: str, options: Mapping[str, str], *, as_op_list: bool = False, may_be_wide: bool = False
) -> str:
    """Takes resolved options. Raises the compiler's errors, and repeats its warnings."""
    module = text.encode()
    form = "--emit-op-list" if as_op_list else "--mlir-print-debuginfo"
    key = _cache_key(form.encode() + module, options)
    answer = _cache.get(key) if key else None
    if answer is None:
        answer = _compile(module, options, form)
        # A file that the options name may have changed while the compiler ran.
        is_final = _UNCHECKED not in answer.partition(b"\n")[0]
        if key and is_final and key == _cache_key(form.encode() + module, options):
            _cache.put(key, answer)
    warnings, _, compiled = answer.partition(b"\n")
    for message in json.loads(warnings):
        if not (may_be_wide and message.startswith("nothing was converted")):
            warn(message)
    return compiled.decode()
