"""The disk cache of compiled modules. They hold machine code, so it is private to its user."""

import contextlib
import hashlib
import os
import stat
import time
from pathlib import Path

from fp8opt._errors import Error, warn
from fp8opt._files import DRAFTS, replace_file

_MOST_BYTES = 2 << 30
_SUFFIX = ".fp8-v1"
# No process is still writing a draft of this age.
_STALE_SECONDS = 24 * 60 * 60


def _is_private(info: os.stat_result) -> bool:
    return info.st_uid == os.geteuid() and not info.st_mode & 0o022


def find_folder() -> Path | None:
    """None if caching is off, or is not safe there."""
    chosen = os.environ.get("FP8_CACHE_DIR")
    if chosen == "":
        return None
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = Path(chosen or Path(base, "fp8opt"))
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if _is_private(folder.stat()):
            return folder
        reason = "other users can write there"
    except OSError as error:
        reason = str(error.strerror)
    warn(f"not caching in '{folder}': {reason}; set FP8_CACHE_DIR to a folder of your own")
    return None


def _digest(key: str, value: bytes) -> bytes:
    return hashlib.sha256(key.encode() + value).digest()


def _open_entry(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


def get(key: str) -> bytes | None:
    """An entry that is damaged, or that another user could have written, counts as absent."""
    if not (folder := find_folder()):
        return None
    try:
        with open(folder / (key + _SUFFIX), "rb", opener=_open_entry) as file:
            # The folder may once have been shared, or have been swapped since it was checked.
            info = os.fstat(file.fileno())
            if not stat.S_ISREG(info.st_mode) or not _is_private(info):
                return None
            entry = file.read()
            with contextlib.suppress(OSError):
                os.utime(file.fileno())
    except OSError:
        return None
    digest, value = entry[:32], entry[32:]
    return value if digest == _digest(key, value) else None


def put(key: str, value: bytes) -> None:
    if not (folder := find_folder()):
        return
    entry = _digest(key, value) + value
    try:
        replace_file(folder / (key + _SUFFIX), entry, private=True)
    except Error as error:
        warn(f"cannot write to the cache in '{folder}': {error}")
    _evict(folder)


def _evict(folder: Path) -> None:
    """Removes the entries that were used longest ago. Other processes may be doing the same."""
    for path in folder.glob(DRAFTS):
        with contextlib.suppress(OSError):
            if path.lstat().st_mtime < time.time() - _STALE_SECONDS:
                path.unlink()
    entries = []
    for path in folder.glob("*" + _SUFFIX):
        with contextlib.suppress(OSError):
            info = path.lstat()
            entries.append((info.st_mtime_ns, info.st_size, path))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        total += size
        if total > _MOST_BYTES:
            with contextlib.suppress(OSError):
                path.unlink()
