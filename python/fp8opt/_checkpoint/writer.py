"""Writes a checkpoint's folder, which is whole or is not there."""

import contextlib
import json
import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import safetensors

from fp8opt._checkpoint.reader import INDEX, SINGLE
from fp8opt._errors import Error
from fp8opt._runtime import PathLike

# A shard is in memory until it is written.
SHARD_BYTES = 1 << 30


@contextlib.contextmanager
def draft(folder: PathLike) -> Iterator[Path]:
    """What is written into it appears in `folder`, unless the block raises."""
    target = Path(folder).resolve()
    taken = [x for x in (SINGLE, INDEX, "pytorch_model.bin") if os.path.lexists(target / x)]
    if taken or target.is_file():
        raise Error(f"'{Path(folder, *taken[:1])}' exists; remove it, or choose another folder")
    is_new = not target.exists()
    path = (target.parent if is_new else target) / f".fp8-{secrets.token_hex(4)}.tmp"
    try:
        path.mkdir(parents=True)
        yield path
        for each in *path.iterdir(), path:
            _sync(each)
        if is_new:
            path.rename(target)
        # No reader takes a folder for a checkpoint before it has one of these.
        for each in (
            () if is_new else sorted(path.iterdir(), key=lambda x: x.name in (SINGLE, INDEX))
        ):
            each.replace(target / each.name)
        _sync(path.parent)
    except (OSError, safetensors.SafetensorError) as error:
        raise Error(f"cannot write '{os.fspath(folder)}': {error}") from None
    finally:
        shutil.rmtree(path, ignore_errors=True)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_json(path: Path, content: Any) -> None:
    path.write_text(json.dumps(content, indent=2) + "\n")


def write_shards(
    folder: Path, groups: Iterable[dict[str, Any]], save_file: Callable[..., None]
) -> None:
    """The tensors of a group, such as codes and their scales, share a shard."""
    shards: list[list[str]] = []
    pending: dict[str, Any] = {}
    size = total = 0

    def flush() -> None:
        path = folder / str(len(shards))
        save_file(pending, path, {"format": "pt"})
        # safetensors makes a file that only its owner can read.
        path.chmod(folder.stat().st_mode & 0o666)
        shards.append(list(pending))
        pending.clear()

    for group in groups:
        more = sum(tensor.nbytes for tensor in group.values())
        if pending and size + more > SHARD_BYTES:
            flush()
            size = 0
        pending.update(group)
        size, total = size + more, total + more
    flush()
    count, files = len(shards), dict[str, str]()
    for i, names in enumerate(shards):
        file = f"model-{i + 1:05}-of-{count:05}.safetensors" if count > 1 else SINGLE
        (folder / str(i)).rename(folder / file)
        files |= dict.fromkeys(names, file)
    if count > 1:
        write_json(folder / INDEX, {"metadata": {"total_size": total}, "weight_map": files})
