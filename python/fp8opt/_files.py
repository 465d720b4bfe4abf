"""Binds libfp8rt's one writer of files."""

import ctypes

from fp8opt._runtime import PathLike as PathLike
from fp8opt._runtime import call, encode_path, with_size

# What a process leaves behind if it is killed while it writes.
DRAFTS = ".fp8-*.tmp"


def replace_file(path: PathLike, contents: bytes, *, private: bool = False) -> None:
    """After a crash at any point, `path` holds the old contents or the new. Raises Error."""
    call("fp8FileReplace", encode_path(path), *with_size(contents), ctypes.c_bool(private))


def write_module(path: PathLike, text: str) -> None:
    call("fp8FileSaveModule", encode_path(path), *with_size(text))


def read_module(path: PathLike) -> str:
    """Raises Error if the file does not fit its checksum."""
    with open(path, "rb") as file:
        contents = file.read()
    call("fp8FileCheckModule", *with_size(contents))
    return contents.decode()
