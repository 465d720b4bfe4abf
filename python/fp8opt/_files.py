"""Atomic replacement of a file."""

import os
import secrets
from pathlib import Path

PathLike = str | os.PathLike[str]
# What a process leaves behind if it is killed while it writes.
DRAFTS = ".fp8-*.tmp"


def replace_file(
    path: PathLike, contents: bytes, mode: int = 0o666, *, follow_links: bool = True
) -> None:
    """After a crash at any point, `path` holds the old contents or the new. Raises OSError."""
    target = Path(path).resolve() if follow_links else Path(path)
    if target.exists() and not target.is_file():
        raise OSError(0, "it is not a regular file")
    draft = target.with_name(DRAFTS.replace("*", secrets.token_hex(8)))
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
