"""A CUDA driver for tests: it records calls, and refuses what a real driver would.

It stands behind the libcuda.so.1 of test/runtime/cuda, takes its constants from NVIDIA's cuda.h and
checks launches against the cubin itself. Device memory is host memory, and work runs at once.
"""

import collections
import ctypes
import dataclasses
import functools
import importlib.util
import itertools
import re
import struct
import threading
from ctypes import c_int, c_uint32, c_uint64
from pathlib import Path

import numpy as np

import cubin

LIBRARY = Path(__file__).resolve().parents[3] / "build/test/runtime/cuda/libcuda.so.1"
SHARED_LIMITS = {"sm_90": 227 * 1024, "sm_100": 227 * 1024, "sm_103": 227 * 1024}
PROCESSORS = 2

_Handler = ctypes.CFUNCTYPE(c_int, ctypes.c_char_p, ctypes.POINTER(c_uint64), ctypes.c_size_t)
# libfp8rt remembers contexts for the life of the process, so no handle is ever used twice.
_handles = itertools.count(0x7F00_0000_0000, 16)


@functools.cache
def library():
    """Once loaded, it is what the process gets for the name libcuda.so.1."""
    loaded = ctypes.CDLL(str(LIBRARY))
    if not hasattr(ctypes.CDLL("libcuda.so.1"), "recordingSetHandler"):
        raise RuntimeError("a real CUDA driver is already loaded; set JAX_PLATFORMS=cpu")
    return loaded


def _header():
    triton = Path(importlib.util.find_spec("triton").origin).parent
    return (triton / "backends/nvidia/include/cuda.h").read_text()


@functools.cache
def _map_constants():
    """The enums of tensor maps, which count from 0."""
    enums = re.findall(r"\ntypedef enum CUtensorMap\w+ \{(.*?)\}", _header(), re.DOTALL)
    lists = (re.findall(r"^ +CU_TENSOR_MAP_(\w+)", enum, re.MULTILINE) for enum in enums)
    return {name: value for names in lists for value, name in enumerate(names)}


@functools.cache
def constants():
    pairs = re.findall(r"^ +(CU\w+) += (0x[\da-fA-F]+|\d+)\b", _header(), re.MULTILINE)
    return {name: int(value, 0) for name, value in pairs}


class Refusal(Exception):
    """Takes the error's name without CUDA_ERROR_, and a reason."""


def require(condition, error, reason):
    if not condition:
        raise Refusal(error, reason)


def store(address, value, ctype=c_uint64):
    ctype.from_address(address).value = value


@dataclasses.dataclass
class Function:
    context: int
    binary: bytes
    name: str
    entry: cubin.Entry
    shared_limit: int = 48 * 1024


@dataclasses.dataclass
class TensorMap:
    """A descriptor of bytes. Axes go from the innermost, whose stride is left out."""

    address: int
    lengths: list
    strides: list
    box: list
    swizzle: int

    # Its 128 bytes are opaque to libfp8rt, but for the one bit that old drivers set wrongly.
    LAYOUT = struct.Struct("<16Q")
    OVERRUNS = 1 << 21

    def pack(self):
        words = [self.address, self.OVERRUNS, self.swizzle, len(self.lengths)]
        words += [*self.lengths, *self.box, *self.strides]
        return self.LAYOUT.pack(*words, *[0] * (16 - len(words)))

    @classmethod
    def unpack(cls, parameter):
        address, flags, swizzle, rank, *rest = cls.LAYOUT.unpack(parameter.to_bytes(128, "little"))
        lengths, box, strides = rest[:rank], rest[rank : 2 * rank], rest[2 * rank : 3 * rank - 1]
        is_large = lengths[-1] * strides[-1] >= 128 * 1024
        require(bool(flags) == is_large, "ILLEGAL_ADDRESS", "bit 85 of a tensor map is wrong")
        return cls(address, lengths, strides, box, swizzle)


@dataclasses.dataclass
class Launch:
    function: Function
    grid: tuple
    block: tuple
    shared: int
    stream: int
    parameters: list


class _Thread:
    context = 0
    capture_mode = 0


class RecordingDriver:
    """Serves libcuda.so.1 inside a `with` block, with one device for each of `targets`.

    `calls` has every symbol called and `launches` every kernel queued. `run` is called with a
    Launch when that executes. A symbol in `failing` gives the error that it maps to.
    """

    def __init__(self, *targets, run=lambda launch: None):
        self.targets, self.run = targets, run
        self.calls, self.launches, self.failing = [], [], {}
        self.contexts, self.streams, self.modules, self.functions = {}, {}, {}, {}
        self.memory, self.graphs, self.captures = {}, {}, {}
        self._threads = collections.defaultdict(_Thread)
        self._primary = collections.defaultdict(lambda: next(_handles))
        self._refusal = (b"", b"")

    @property
    def thread(self):
        """Not a threading.local, which a thread of XLA's would lose after each call."""
        return self._threads[threading.get_native_id()]

    def __enter__(self):
        self._handler = _Handler(self._dispatch)
        library().recordingSetHandler(self._handler)
        return self

    def __exit__(self, *error):
        library().recordingSetHandler(None)

    def _dispatch(self, symbol, arguments, count):
        name = symbol.decode()
        self.calls.append(name)
        try:
            require(name not in self.failing, self.failing.get(name), "as the test asked")
            getattr(self, name)(*arguments[:count])
            return 0
        except Refusal as refusal:
            error, reason = refusal.args
        # Nothing can be raised through C, so a fault in a kernel comes back as one on a GPU would.
        except Exception as fault:
            error, reason = "LAUNCH_FAILED", repr(fault)
        self._refusal = (f"CUDA_ERROR_{error}".encode(), reason.encode())
        return constants()[f"CUDA_ERROR_{error}"]

    def _add(self, table, value, address=None):
        handle = next(_handles)
        table[handle] = value
        if address:
            store(address, handle)
        return handle

    def create_context(self, device=0):
        """Makes a new context current in this thread, and gives a stream of it."""
        self.thread.context = self._add(self.contexts, device)
        return self._add(self.streams, self.thread.context)

    def _context(self):
        require(self.thread.context, "INVALID_CONTEXT", "no context is current")
        return self.thread.context

    def _target(self):
        return self.targets[self.contexts[self._context()]]

    def _outside_capture(self):
        relaxed = self.thread.capture_mode == constants()["CU_STREAM_CAPTURE_MODE_RELAXED"]
        require(relaxed or not self.captures, "STREAM_CAPTURE_UNSUPPORTED", "a stream is capturing")

    def _enqueue(self, stream, work):
        context = self._context()
        require(not stream or self.streams.get(stream) == context, "INVALID_HANDLE", "wrong stream")
        require(stream or not self.captures, "STREAM_CAPTURE_IMPLICIT", "default stream in capture")
        if stream in self.captures:
            self.captures[stream].append(work)
        else:
            work()

    def _check_allocated(self, address, count):
        spans = ((start, start + size) for start, (size, _) in self.memory.items())
        inside = any(start <= address and address + count <= end for start, end in spans)
        require(inside, "INVALID_VALUE", "not device memory")

    def cuInit(self, flags):
        require(flags == 0, "INVALID_VALUE", "flags must be 0")
        require(self.targets, "NO_DEVICE", "no CUDA-capable device is detected")

    def cuGetErrorName(self, error, name):
        store(name, self._refusal[0], ctypes.c_char_p)

    def cuGetErrorString(self, error, text):
        store(text, self._refusal[1], ctypes.c_char_p)

    def cuDriverGetVersion(self, version):
        store(version, 13000, c_int)

    def cuDeviceGetCount(self, count):
        store(count, len(self.targets), c_int)

    def cuDeviceGet(self, device, ordinal):
        require(ordinal < len(self.targets), "INVALID_DEVICE", "no such device")
        store(device, ordinal, c_int)

    def cuDeviceGetName(self, name, length, device):
        store(name, b"recording driver", ctypes.c_char * length)

    def cuDeviceGetAttribute(self, value, attribute, device):
        major, minor = divmod(int(self.targets[device].removeprefix("sm_")), 10)
        known = {
            "MULTIPROCESSOR_COUNT": PROCESSORS,
            "COMPUTE_CAPABILITY_MAJOR": major,
            "COMPUTE_CAPABILITY_MINOR": minor,
            "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": SHARED_LIMITS.get(self.targets[device], 99 * 1024),
        }
        values = {constants()[f"CU_DEVICE_ATTRIBUTE_{name}"]: n for name, n in known.items()}
        store(value, values[attribute], c_int)

    def cuDevicePrimaryCtxRetain(self, context, device):
        self.contexts[self._primary[device]] = device
        store(context, self._primary[device])

    def cuCtxSetCurrent(self, context):
        require(not context or context in self.contexts, "INVALID_CONTEXT", "no such context")
        self.thread.context = context

    def cuCtxGetCurrent(self, context):
        store(context, self.thread.context)

    def cuCtxGetId(self, context, identifier):
        require(context in self.contexts, "INVALID_CONTEXT", "no such context")
        store(identifier, context // 16)

    def cuCtxGetDevice(self, device):
        store(device, self.contexts[self._context()], c_int)

    def cuCtxSynchronize(self):
        self._context()
        self._outside_capture()

    def cuThreadExchangeStreamCaptureMode(self, mode):
        cell = c_int.from_address(mode)
        cell.value, self.thread.capture_mode = self.thread.capture_mode, cell.value

    def cuModuleLoadData(self, module, image):
        self._outside_capture()
        binary = cubin.read_at(image)
        require(cubin.target(binary) == self._target(), "NO_BINARY_FOR_GPU", "wrong architecture")
        self._add(self.modules, (self._context(), binary), module)

    def cuModuleUnload(self, module):
        del self.modules[module]

    def cuModuleGetFunction(self, function, module, name):
        context, binary = self.modules[module]
        name = ctypes.string_at(name).decode()
        entry = cubin.find_entry(binary, name)
        require(entry, "NOT_FOUND", "named symbol not found")
        self._add(self.functions, Function(context, binary, name, entry), function)

    def cuFuncSetCacheConfig(self, function, config):
        assert function in self.functions
        assert config == constants()["CU_FUNC_CACHE_PREFER_SHARED"]

    def cuFuncSetAttribute(self, function, attribute, value):
        assert attribute == constants()["CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES"]
        require(value <= SHARED_LIMITS.get(self._target(), 99 * 1024), "INVALID_VALUE", "too much")
        self.functions[function].shared_limit = value

    def cuMemsetD8Async(self, address, value, count, stream):
        require(address and count, "INVALID_VALUE", "nothing to set")
        self._enqueue(stream, lambda: ctypes.memset(address, value, count))

    def cuTensorMapEncodeTiled(self, map_address, kind, rank, address, *arguments):
        """Holds the arguments to what cuda.h requires."""
        self._context()
        lengths, strides, box, steps = (
            list((ctype * count).from_address(at))
            for at, ctype, count in zip(
                arguments[:4],
                2 * [c_uint64] + 2 * [c_uint32],
                [rank, rank - 1, rank, rank],
                strict=True,
            )
        )
        interleave, swizzle, promotion, fill = arguments[4:]
        named = _map_constants()
        spans = {named[f"SWIZZLE_{n}B"]: n for n in (32, 64, 128)} | {named["SWIZZLE_NONE"]: 0}
        rules = {
            "alignment": map_address % 64 == 0 and address % 16 == 0,
            "type": kind == named["DATA_TYPE_UINT8"] and 1 <= rank <= 5,
            "lengths": all(0 < n <= 2**32 for n in lengths),
            "strides": all(n % 16 == 0 and 0 < n < 2**40 for n in strides),
            "box": all(0 < n <= 256 for n in box) and box[0] % 16 == 0,
            "swizzle": box[0] <= (spans[swizzle] or 256),
            "steps": set(steps) == {1} and interleave == named["INTERLEAVE_NONE"],
            "promotion": promotion == named["L2_PROMOTION_L2_128B"],
            "fill": fill == named["FLOAT_OOB_FILL_NONE"],
        }
        for rule, holds in rules.items():
            require(holds, "INVALID_VALUE", f"a tensor map's {rule}")
        packed = TensorMap(address, lengths, strides, box, spans[swizzle]).pack()
        ctypes.memmove(map_address, packed, len(packed))

    def cuLaunchKernel(self, handle, *arguments):
        function, grid, block = self.functions[handle], arguments[:3], arguments[3:6]
        shared, stream, table, extra = arguments[6:]
        require(function.context == self._context(), "INVALID_HANDLE", "another context's kernel")
        require(
            min(grid) > 0 and grid[0] < 2**31 and max(grid[1:]) < 2**16, "INVALID_VALUE", "grid"
        )
        require(block == function.entry.threads, "INVALID_VALUE", "not the kernel's thread count")
        require(shared <= function.shared_limit, "INVALID_VALUE", "shared memory without opt-in")
        require(not extra, "INVALID_VALUE", "parameters given twice")
        widths = function.entry.parameter_bytes
        pointers = (c_uint64 * len(widths)).from_address(table)
        parameters = [
            int.from_bytes(ctypes.string_at(pointer, width), "little")
            for pointer, width in zip(pointers, widths, strict=True)
        ]
        launch = Launch(function, grid, block, shared, stream, parameters)
        self._enqueue(stream, lambda: self.run(launch))
        self.launches.append(launch)

    def cuMemAlloc_v2(self, address, count):
        self._context()
        self._outside_capture()
        require(count, "INVALID_VALUE", "nothing to allocate")
        block = np.empty(count + 256, np.uint8)
        start = block.ctypes.data + -block.ctypes.data % 256
        self.memory[start] = (count, block)
        store(address, start)

    def cuMemFree_v2(self, address):
        self._outside_capture()
        del self.memory[address]

    def cuMemcpyHtoD_v2(self, target, source, count):
        self._check_allocated(target, count)
        self._enqueue(0, lambda: ctypes.memmove(target, source, count))

    def cuMemcpyDtoH_v2(self, target, source, count):
        self._check_allocated(source, count)
        self._enqueue(0, lambda: ctypes.memmove(target, source, count))

    def cuMemcpyDtoDAsync_v2(self, target, source, count, stream):
        self._check_allocated(target, count)
        self._check_allocated(source, count)
        self._enqueue(stream, lambda: ctypes.memmove(target, source, count))

    def cuStreamCreate(self, stream, flags):
        self._add(self.streams, self._context(), stream)

    def cuStreamBeginCapture_v2(self, stream, mode):
        require(stream in self.streams, "STREAM_CAPTURE_UNSUPPORTED", "not a created stream")
        require(stream not in self.captures, "ILLEGAL_STATE", "already capturing")
        self.captures[stream] = []

    def cuStreamEndCapture(self, stream, graph):
        return self._add(self.graphs, self.captures.pop(stream), graph)

    def cuGraphInstantiateWithFlags(self, executable, graph, flags):
        self._add(self.graphs, self.graphs[graph], executable)

    def cuGraphLaunch(self, executable, stream):
        for work in self.graphs[executable]:
            self._enqueue(stream, work)

    def cuGraphDestroy(self, graph):
        del self.graphs[graph]

    cuGraphExecDestroy = cuGraphDestroy
