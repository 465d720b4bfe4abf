"""A GPU, through the CUDA driver alone."""

import contextlib
import ctypes
import time
from collections.abc import Callable, Iterator
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np

# From cuda.h.
_MAJOR, _MINOR, _CAPTURE_GLOBAL = 75, 76, 0


class DriverError(Exception):
    pass


class Card:
    """What the driver says of a GPU. Asking takes none of the GPU's memory."""

    def __init__(self, ordinal: int = 0) -> None:
        try:
            self._driver = ctypes.CDLL("libcuda.so.1")
            self.call("cuInit", 0)
            self._handle = device = self._get(c_int, "cuDeviceGet", ordinal)
        except (OSError, DriverError) as error:
            raise DriverError(f"there is no GPU ({error})") from None
        name = ctypes.create_string_buffer(256)
        self.call("cuDeviceGetName", name, len(name), device)
        self.name = name.value.decode()
        self.target = "sm_" + "".join(
            str(self._get(c_int, "cuDeviceGetAttribute", part, device).value)
            for part in (_MAJOR, _MINOR)
        )
        version = self._get(c_int, "cuDriverGetVersion").value
        self.cuda_version = f"{version // 1000}.{version % 1000 // 10}"

    def identify(self) -> list[str]:
        """What a verdict on a kernel holds for."""
        facts = [self.name, self.target, self.cuda_version]
        # CUDA's own version is the same for many releases of a driver.
        with contextlib.suppress(OSError):
            facts.append(Path("/proc/driver/nvidia/version").read_text().partition("\n")[0])
        return facts

    def call(self, symbol: str, *arguments: Any) -> None:
        if result := getattr(self._driver, symbol)(*arguments):
            name = ctypes.c_char_p()
            self._driver.cuGetErrorName(result, byref(name))
            raise DriverError(f"{symbol} gave {name.value.decode() if name.value else result}")

    def _get(self, ctype: Any, symbol: str, *arguments: Any) -> Any:
        result = ctype()
        self.call(symbol, byref(result), *arguments)
        return result


class Device(Card):
    """Makes the GPU's primary context current, which is also the one that JAX and PyTorch use."""

    def __init__(self, ordinal: int = 0) -> None:
        super().__init__(ordinal)
        self.call("cuCtxSetCurrent", self._get(c_void_p, "cuDevicePrimaryCtxRetain", self._handle))
        # With no flags, the stream is ordered with the copies, which use the default stream.
        self.stream = self._get(c_void_p, "cuStreamCreate", 0)

    def wait(self) -> None:
        self.call("cuCtxSynchronize")

    @contextlib.contextmanager
    def allocate(self, count: int) -> Iterator[int]:
        address = self._get(c_uint64, "cuMemAlloc_v2", c_size_t(count))
        try:
            yield address.value
        finally:
            # After a fault this fails too, and must not hide the fault.
            self._driver.cuMemFree_v2(address)

    def upload(self, address: int, array: "np.ndarray") -> None:
        source = c_void_p(array.ctypes.data)
        self.call("cuMemcpyHtoD_v2", c_uint64(address), source, c_size_t(array.nbytes))

    def download(self, array: "np.ndarray", address: int) -> None:
        target = c_void_p(array.ctypes.data)
        self.call("cuMemcpyDtoH_v2", target, c_uint64(address), c_size_t(array.nbytes))

    def copy(self, target: int, source: int, count: int) -> None:
        addresses = c_uint64(target), c_uint64(source)
        self.call("cuMemcpyDtoDAsync_v2", *addresses, c_size_t(count), self.stream)

    @contextlib.contextmanager
    def capture(self, enqueue: Callable[[], object]) -> Iterator[Callable[[], None]]:
        """Gives a function that replays what `enqueue` put on the stream.

        In this strictest mode, a capture fails if anything allocates or synchronizes.
        """
        graph = c_void_p()
        self.call("cuStreamBeginCapture_v2", self.stream, _CAPTURE_GLOBAL)
        try:
            enqueue()
        except Exception:
            self._driver.cuStreamEndCapture(self.stream, byref(graph))
            raise
        self.call("cuStreamEndCapture", self.stream, byref(graph))
        executable = self._get(c_void_p, "cuGraphInstantiateWithFlags", graph, c_uint64(0))
        try:
            yield lambda: self.call("cuGraphLaunch", executable, self.stream)
        finally:
            self._driver.cuGraphExecDestroy(executable)
            self._driver.cuGraphDestroy(graph)

    def time(self, enqueue: Callable[[], object], calls: int) -> float:
        """Seconds for one of `calls` in a graph, which leaves out Python's share of a launch."""
        with self.capture(lambda: [enqueue() for _ in range(calls)]) as replay:
            return measure(replay, self.wait, 1) / calls


def measure(
    enqueue: Callable[[], object], wait: Callable[[], object], calls: int, rounds: int = 5
) -> float:
    """Seconds for one of `calls` queued back to back: the median round, after one to warm up."""
    seconds = []
    for _ in range(1 + rounds):
        start = time.perf_counter()
        for _ in range(calls):
            enqueue()
        wait()
        seconds.append((time.perf_counter() - start) / calls)
    return sorted(seconds[1:])[rounds // 2]
