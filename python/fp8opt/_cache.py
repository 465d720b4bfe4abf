"""The disk cache of compiled modules. They hold machine code, so it is private to its user."""

import contextlib
import hashlib
import os
from pathlib import Path

from fp8opt._errors import warn
from fp8opt._files import replace_file

_MOST_BYTES = 2 << 30
_SUFFIX = ".fp8-v1"


def _folder() -> Path | None:
    chosen = os.environ.get("FP8_CACHE_DIR")
    if chosen == "":
        return None
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = Path(chosen or Path(base, "fp8opt"))
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        info = folder.stat()
        if info.st_uid == os.getuid() and not info.st_mode & 0o022:
            return folder
        reason = "other users can write there"
    except OSError as error:
        reason = str(error.strerror)
    warn(f"not caching in '{folder}': {reason}; set FP8_CACHE_DIR to a folder of your own")
    return None


def _digest(key: str, value: bytes) -> bytes:
    return hashlib.sha256(key.encode() + value).digest()


def get(key: str) -> bytes | None:
    """A damaged entry counts as absent."""
    if not (folder := _folder()):
        return None
    path = folder / (key + _SUFFIX)
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    digest, value = entry[:32], entry[32:]
    return value if digest == _digest(key, value) else None


def put(key: str, value: bytes) -> None:
    if not (folder := _folder()):
        return
    try:
        replace_file(folder / (key + _SUFFIX), _digest(key, value) + value, mode=0o600)
    except OSError as error:
        warn(f"cannot write to the cache in '{folder}': {error.strerror}")
    _evict(folder)


def _evict(folder: Path) -> None:
    """Removes the entries that were used longest ago. Other processes may be doing the same."""
    entries = []
    for path in folder.glob("*" + _SUFFIX):
        with contextlib.suppress(OSError):
            info = path.stat()
            entries.append((info.st_mtime_ns, info.st_size, path))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        total += size
        if total > _MOST_BYTES:
            with contextlib.suppress(OSError):
                path.unlink()
