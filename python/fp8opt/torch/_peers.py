"""Reduces amax among the ranks that share a weight, in one collective for a backward pass."""

import collections
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import distributed, nn

from fp8opt._errors import Error
from fp8opt.torch._cells import LOCK, is_capturing

# By a DistributedDataParallel, or by a mesh.
_PEERS: weakref.WeakKeyDictionary[Any, "Peers"] = weakref.WeakKeyDictionary()


class Channel(NamedTuple):
    """The slots that one graph updates together."""

    # The same on every rank. None for a slot whose amax stays its own.
    names: tuple[str | None, ...]
    update: Callable[[torch.Tensor], None]


def get_rank() -> int:
    return distributed.get_rank() if is_distributed() else 0


def is_distributed() -> bool:
    return distributed.is_available() and distributed.is_initialized()


def find_replicator(modules: Iterable[nn.Module]) -> "Peers | None":
    """The ranks of the DistributedDataParallel among the running modules."""
    kind = nn.parallel.DistributedDataParallel
    wrapper = next((module for module in modules if isinstance(module, kind)), None)
    # A rank that has joined repeats only the wrapper's own collectives.
    if wrapper is None or wrapper._join_config.enable:
        return None
    if wrapper not in _PEERS:
        _PEERS[wrapper] = Peers([wrapper.process_group])
    _PEERS[wrapper].is_due = wrapper.require_backward_grad_sync
    return _PEERS[wrapper]


def find_sharers(mesh: Any) -> "Peers":
    if mesh not in _PEERS:
        is_world = mesh.size() == distributed.get_world_size()
        _PEERS[mesh] = Peers([None] if is_world else mesh.get_all_groups())
    return _PEERS[mesh]


class Peers:
    """Process groups, and the order in which their ranks have agreed to send amaxes.

    Ranks may run different graphs, as where an expert gets no token. So the first number that is
    sent says whether any rank has a slot without a place, and only then are names exchanged.
    """

    def __init__(self, groups: Sequence[Any]) -> None:
        self._groups = groups
        # Under `no_sync` it is not, and amaxes wait for the pass that sums the gradients.
        self.is_due = True
        # By a slot's name, and by how often the pass has updated it before.
        self._places: dict[tuple[str, int], int] = {}
        self._pending: dict[tuple[Channel, int], torch.Tensor] = {}
        self._counts: collections.Counter[Channel] = collections.Counter()
        self._indices: dict[tuple[Any, ...], tuple[torch.Tensor, torch.Tensor]] = {}
        self._is_queued = False

    def start_pass(self) -> None:
        """In a backward pass, has it end with the reduction. One that is nested in it does not."""
        with LOCK:
            if torch._C._current_graph_task_id() < 0:
                # A backward pass that failed has not reached its end.
                self._is_queued = False
            elif not self._is_queued:
                self._is_queued = True
                self._counts.clear()
                engine: Any = torch.autograd.Variable._execution_engine
                engine.queue_callback(self._end_pass)

    def add(self, channel: Channel, amaxes: torch.Tensor) -> None:
        with LOCK:
            self.start_pass()
            self._counts[channel] += 1
            key = channel, self._counts[channel]
            # The bits of magnitudes order as they do. A maximum of floats may drop a NaN.
            bits = amaxes.view(torch.int32)
            earlier = self._pending.get(key, bits).view(torch.int32)
            self._pending[key] = torch.maximum(earlier, bits).view(amaxes.dtype)

    def _end_pass(self) -> None:
        with LOCK:
            self._is_queued = False
            if not self.is_due or not self._pending:
                return
            pending, self._pending = self._pending, {}
            own = torch.cat([amaxes.view(torch.int32) for amaxes in pending.values()])
            shared = self._reduce([channel.names for channel, _ in pending], own)
            pieces = shared.split([len(amaxes) for amaxes in pending.values()])
            for ((channel, _), amaxes), piece in zip(pending.items(), pieces, strict=True):
                channel.update(piece.view(amaxes.dtype))

    def _reduce(self, channels: list[tuple[str | None, ...]], own: torch.Tensor) -> torch.Tensor:
        while True:
            found = self._find_places(channels, own.device)
            buffer = own.new_zeros(1 + len(self._places))
            if found:
                buffer[found[1]] = own[found[0]]
            elif is_capturing(own.device):
                raise Error("the first step on several ranks cannot be captured in a CUDA graph")
            else:
                buffer[0] = 1
            for group in self._groups:
                distributed.all_reduce(buffer, distributed.ReduceOp.MAX, group)
            if found and (is_capturing(own.device) or not buffer[0].item()):
                return own.index_copy(0, found[0], buffer[found[1]])
            self._agree(set(_number(channels).values()))

    def _find_places(
        self, channels: list[tuple[str | None, ...]], device: torch.device
    ) -> tuple[torch.Tensor, torch.Tensor] | None:
        """Which of this rank's amaxes are sent, and where. None if one has no place."""
        key = device, *channels
        if key not in self._indices:
            slots = _number(channels)
            if not all(slot in self._places for slot in slots.values()):
                return None
            if len(self._indices) > 64:
                self._indices.clear()
            lists = list(slots), [self._places[slot] for slot in slots.values()]
            first, second = (torch.tensor(x, dtype=torch.int64, device=device) for x in lists)
            self._indices[key] = first, second
        return self._indices[key]

    def _agree(self, slots: set[tuple[str, int]]) -> None:
        for group in self._groups:
            gathered: list[Any] = [None] * distributed.get_world_size(group)
            distributed.all_gather_object(gathered, slots, group)
            slots = set().union(*gathered)
        for slot in sorted(slots):
            self._places.setdefault(slot, 1 + len(self._places))


def _number(channels: Sequence[tuple[str | None, ...]]) -> dict[int, tuple[str, int]]:
    """For each amax that is sent, its slot's name and how many before it have that name."""
    counts: collections.Counter[str] = collections.Counter()
    slots = {}
    for index, name in enumerate(name for names in channels for name in names):
        if name is not None:
            slots[index] = name, counts[name]
            counts[name] += 1
    return slots
