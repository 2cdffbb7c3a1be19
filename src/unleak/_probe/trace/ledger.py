"""The live storages that tracing has met, held weakly, and the moment at which most were live."""

from __future__ import annotations

import contextlib
import sys
import weakref
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ..._record.events import Frame
from ..._record.trace_events import Category
from ..counters import host
from ..objects.tensors import is_parameter
from ..runtime.caps import MOST_TRACKED
from ..torch import internals, torch

_ENTRY_BYTES = 320  # About what one takes, with its weak reference.
_WORTH_WEIGHING = 500  # Entries. With fewer, the estimate's error is below the counters' noise.


@dataclass(eq=False, slots=True)
class Origin:
    """An operator at one stack. Shared by every storage that it makes there."""

    stack: list[Frame]
    operator: str = ""
    module: str | None = None
    call: int | None = None
    phase: str = ""
    made_in_step: int = 0
    step: int = -1
    module_type: str = ""


@dataclass
class Scores:
    """A matrix product that may turn out to be attention."""

    elements: int
    is_batched: bool
    has_softmax: bool = False
    has_dropout: bool = False
    weighs_values: bool = False


NOWHERE = Origin([])
_NO_SOURCES: frozenset[int] = frozenset()


class Entry(weakref.ref):  # type: ignore[type-arg]
    __slots__ = (  # noqa: RUF023
        "key", "bytes", "device", "dtype", "shape", "origin", "step", "born", "died", "role",
        "recorded", "read_in_backward", "graph", "parameters", "cuts", "sources", "grown_from",
        "reduced_to", "in_graph", "last_read", "scores",
    )  # fmt: skip

    key: int
    bytes: int
    device: str
    dtype: torch.dtype
    shape: tuple[int, ...]
    origin: Origin
    step: int
    born: int
    """Times count operators."""
    died: int | None
    role: Category | None
    recorded: bool
    """Made while autograd was recording."""
    read_in_backward: bool
    graph: int
    """When its oldest recorded ancestor was born."""
    parameters: int
    """A bit for each parameter that its gradient would reach."""
    cuts: int
    """A bit for each cut of the graph that its value came through."""
    sources: frozenset[int]
    """The birth times of the storages that were copied or joined into it."""
    grown_from: int | None
    reduced_to: int | None
    in_graph: bool
    """An operator that autograd recorded took it or made it. For a parameter: it is trained."""
    last_read: int
    """A step."""
    scores: Scores | None


@dataclass
class HighPoint:
    bytes: int = 0
    time: int = 0
    step: int = 0
    origin: Origin = NOWHERE
    call: int | None = None
    freed_since: list[Entry] = field(default_factory=list)


class Ledger:
    def __init__(self) -> None:
        self._entries: dict[int, Entry] = {}
        self.live: dict[str, int] = defaultdict(int)
        self.high: dict[str, HighPoint] = defaultdict(HighPoint)
        self.unlisted: dict[str, int] = defaultdict(int)
        """Bytes in tensors too many to follow one by one."""
        self.backward_high: dict[str, int] = defaultdict(int)
        self.high_since_backward: dict[str, int] = defaultdict(int)
        self.call: int | None = None
        """The forward site that fired last."""
        self.time = 0
        self.step = 0
        self.whole_steps: list[int] = []
        """Steps that were traced from start to end."""
        self._unforeseen_bytes = self._lasting_bytes = 0
        self._device_names: dict[torch.device, str] = {}
        # Not a callback in Python, in which a Ctrl-C would be printed and lost.
        self._freed: deque[Entry] = deque()
        self._on_free = self._freed.append

    @property
    def entries(self) -> dict[int, Entry]:
        """By the id of the storage."""
        while self._freed:
            try:
                self._remove(self._freed.popleft())
            except IndexError:  # Another thread took it.
                break
        return self._entries

    @property
    def own_bytes(self) -> int:
        """What following these storages takes, roughly."""
        entries = self.entries
        return len(entries) * _ENTRY_BYTES + sys.getsizeof(entries) + self._unforeseen_bytes

    @contextlib.contextmanager
    def weighing(self) -> Iterator[None]:
        """Around a change to many entries, whose true cost would otherwise pass for a leak.

        Part of it never comes back: a storage keeps the Python object that it was given.
        """
        count, own, before = len(self.entries), self.own_bytes, host.in_use()
        yield
        changed = abs(len(self.entries) - count)
        if changed >= _WORTH_WEIGHING and before and (after := host.in_use()):
            error, most = after - before - (self.own_bytes - own), changed * _ENTRY_BYTES
            error = max(min(error, most), -most)  # Other threads allocate too.
            # Ending a trace also frees what it took on its way, which was never weighed.
            self._unforeseen_bytes = max(self._unforeseen_bytes + error, self._lasting_bytes)

    def find(self, tensor: Any) -> Entry | None:
        found = internals.storages(tensor)
        return self.entries.get(id(found[0])) if found else None

    def note(self, tensor: Any, origin: Origin) -> Entry | None:
        """The entry of a tensor's storage, which is added if it is new."""
        entry = None
        for storage in internals.storages(tensor):
            entry = (self.entries if self._freed else self._entries).get(id(storage))
            if entry is None:
                entry = self._add(storage, tensor, origin)
            if (growth := storage.nbytes() - entry.bytes) != 0:
                entry.bytes += growth
                self._count(entry.device, growth, origin)
        return entry

    def forget(self, storage: Any) -> None:
        """One that is about to be resized, as FSDP frees weights. It is new when next met."""
        if (entry := self.entries.get(id(storage))) is not None:
            self._remove(entry)

    def take_stock(self, tensors: list[Any]) -> list[Any]:
        """Start from the tensors that are already there. Returns the parameters among them."""
        parameters: list[Any] = []
        others: list[Any] = []
        for tensor in tensors:
            (parameters if is_parameter(tensor) else others).append(tensor)
        self.unlisted.clear()
        self.backward_high.clear()
        self._lasting_bytes = self._unforeseen_bytes
        for parameter in parameters[:MOST_TRACKED]:
            self.note_parameter(parameter)
        stride = len(others) // MOST_TRACKED + 1
        for tensor in others[::stride]:
            known = self.find(tensor)
            entry = self.note(tensor, NOWHERE)
            # A tensor that fills a small storage of its own stands for those skipped beside it.
            if entry and not known and entry.bytes < 1 << 20 and entry.bytes == _shown(tensor):
                self.unlisted[entry.device] += entry.bytes * (stride - 1)
        self.high.clear()
        for device in {each.device for each in list(self.entries.values())}:
            self._count(device, 0, NOWHERE)
        return parameters[:MOST_TRACKED]

    def note_parameter(self, parameter: Any) -> None:
        if entry := self.note(parameter, NOWHERE):
            entry.role, entry.in_graph = "parameters", parameter.requires_grad
        if (gradient := internals.gradient(parameter)) is not None:
            self.assign(gradient, "gradients")

    def assign(self, tensor: Any, role: Category) -> None:
        if entry := self.note(tensor, NOWHERE):
            entry.role = role

    def at_high_point(self, device: str) -> list[Entry]:
        high = self.high[device]
        alive = [each for each in list(self.entries.values()) if each.device == device]
        return [each for each in alive if each.born <= high.time] + high.freed_since

    def keep_survivors_only(self) -> None:
        """Between traces, remember just where the storages made during one came from."""
        traced = [each for each in list(self.entries.values()) if each.origin is not NOWHERE]
        traced.sort(key=lambda each: (each.step, each.bytes))
        self._entries = {
            each.key: each for each in traced[-(MOST_TRACKED // 2) :] if each.died is None
        }
        self.high.clear()
        self.live.clear()
        for entry in list(self.entries.values()):
            self.live[entry.device] += entry.bytes

    def _add(self, storage: Any, tensor: Any, origin: Origin) -> Entry:
        entry = Entry(storage, self._on_free)
        self.time += 1
        entry.key, entry.bytes, entry.origin = id(storage), 0, origin
        entry.device = self._device_name(storage.device)
        entry.dtype, entry.shape = tensor.dtype, internals.shape(tensor)
        entry.step = -1 if origin is NOWHERE else self.step
        entry.born = entry.graph = self.time
        entry.died = entry.role = entry.grown_from = entry.reduced_to = None
        entry.recorded = entry.read_in_backward = entry.in_graph = False
        entry.last_read, entry.scores = self.step, None
        entry.parameters = entry.cuts = 0
        entry.sources = _NO_SOURCES
        self._entries[entry.key] = entry  # Last, so that no other thread meets it half made.
        return entry

    def _count(self, device: str, growth: int, origin: Origin) -> None:
        live = self.live[device] = self.live[device] + growth
        if live > self.high[device].bytes:
            self.high[device] = HighPoint(live, self.time, self.step, origin, self.call)
        phase = self.backward_high if origin.phase else self.high_since_backward
        if live > phase[device]:
            phase[device] = live

    def _remove(self, entry: Entry) -> None:
        entry.died = self.time if entry.died is None else entry.died
        if self._entries.get(entry.key) is entry:
            del self._entries[entry.key]
            self.live[entry.device] -= entry.bytes
            high = self.high.get(entry.device)
            if high is not None and entry.born <= high.time:
                high.freed_since.append(entry)

    def _device_name(self, device: torch.device) -> str:
        if device not in self._device_names:
            self._device_names[device] = str(device)
            internals.seen_device_types.add(device.type)
        return self._device_names[device]


def _shown(tensor: Any) -> int:
    return int(tensor.numel() * tensor.element_size())
