"""Reads from a cubin what the driver checks a launch against. `cuobjdump -elf` shows the same."""

import ctypes
import struct
from typing import NamedTuple

_HEADER = struct.Struct("<4s4xB23xQQI2xHHHHH")
# Records of a kernel's .nv.info section: the format that has a length, and two attributes.
_SIZED, _REQUIRED_THREADS, _PARAMETER = 0x04, 0x10, 0x17


class Entry(NamedTuple):
    parameter_bytes: list[int]
    threads: tuple[int, int, int]


def read_at(address):
    """The bytes of the cubin at `address`, whose length only its header tells."""
    header = _HEADER.unpack(ctypes.string_at(address, _HEADER.size))
    _, _, programs, sections, _, program_size, program_count, section_size, section_count, _ = (
        header
    )
    end = max(programs + program_size * program_count, sections + section_size * section_count)
    return ctypes.string_at(address, end)


def target(cubin):
    _, abi, _, _, flags, *_ = _HEADER.unpack_from(cubin)
    return f"sm_{flags >> (8 if abi >= 8 else 0) & 0xFF}"


def _sections(cubin):
    _, _, _, table, _, _, _, size, count, names = _HEADER.unpack_from(cubin)
    headers = [struct.unpack_from("<I20xQQ", cubin, table + i * size) for i in range(count)]
    strings = cubin[headers[names][1] :]
    return {
        strings[name : strings.index(0, name)].decode(): cubin[start : start + length]
        for name, start, length in headers
    }


def find_entry(cubin, name):
    """The kernel's real signature, or None if the cubin has no such kernel."""
    info = _sections(cubin).get(f".nv.info.{name}")
    if info is None:
        return None
    parameters, threads, at = {}, None, 0
    while at < len(info):
        form, attribute, value = struct.unpack_from("<BBH", info, at)
        if attribute == _PARAMETER:
            ordinal, flags = struct.unpack_from("<4xH2xI", info, at + 4)
            parameters[ordinal] = flags >> 18
        elif attribute == _REQUIRED_THREADS:
            threads = struct.unpack_from("<3I", info, at + 4)
        at += 4 + (value if form == _SIZED else 0)
    return Entry([parameters[i] for i in range(len(parameters))], threads)
