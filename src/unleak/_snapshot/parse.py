"""Checks a snapshot file against the layout that `torch.cuda.memory._snapshot` documents."""

from __future__ import annotations

import stat
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from .._record.errors import UnleakError
from .._report.words import GIB, size
from .stacks import Frame, Stack, Stacks
from .unpickle import Refused, unpickle

LARGEST_FILE = GIB
_MOST_DEVICES = 256
_LONGEST_NAME = 500
# A real entry or block takes over 20 bytes. Fewer means that lists are shared to multiply work.
_BYTES_AN_ITEM = 8
_ACTIONS_WITH_STACKS = {"alloc", "oom"}
_ACTIONS = _ACTIONS_WITH_STACKS | {
    *("free_requested", "free_completed"),
    *("segment_alloc", "segment_free", "segment_map", "segment_unmap"),
}


class Event(NamedTuple):
    action: str
    address: int
    """For `oom`, the bytes that the device still had free."""
    size: int
    stack: Stack | None


class LiveBlock(NamedTuple):
    address: int
    size: int
    stack: Stack | None


@dataclass
class Segment:
    size: int
    expandable: bool
    live: list[LiveBlock] = field(default_factory=list)
    gaps: list[int] = field(default_factory=list)


@dataclass
class Device:
    """The allocator's segments when the snapshot was taken, and the events that led there."""

    name: str
    segments: list[Segment]
    events: list[Event]


def read_snapshot(path: Path) -> list[Device]:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise Refused("is not a file")
        if status.st_size > LARGEST_FILE:
            raise Refused(
                f"is over {size(LARGEST_FILE)}, the most that unleak reads: record fewer events, "
                "with _record_memory_history(max_entries=100_000)"
            )
        return _Parser(status.st_size).devices(unpickle(path.read_bytes()))
    except OSError as error:
        raise UnleakError(f"cannot read {path}: {error.strerror}") from None
    except MemoryError:
        raise UnleakError(f"{path} is too large for this machine's memory") from None
    except Refused as refusal:
        raise UnleakError(f"{path} {refusal}") from None


class _Parser:
    def __init__(self, file_size: int) -> None:
        self._items_left = file_size // _BYTES_AN_ITEM + 1000
        self._stacks = Stacks()
        # Pickle shares frames and lists of frames, so each is examined once, by identity.
        self._frames: dict[int, Frame] = {}
        self._stack_of_list: dict[int, Stack] = {}
        self._stack_of_frames: dict[tuple[int, ...], Stack] = {}

    def devices(self, snapshot: object) -> list[Device]:
        if type(snapshot) is list:  # What torch.cuda.memory_snapshot() returns.
            snapshot = {"segments": snapshot}
        if type(snapshot) is not dict or "segments" not in snapshot:
            raise _misfit("it has no 'segments'")
        segments: dict[int, list[Segment]] = defaultdict(list)
        for segment in self._items(snapshot["segments"], "'segments'"):
            segments[_number(segment, "device", 0)].append(self._segment(segment))
        traces = snapshot.get("device_traces", [])
        if type(traces) is not list:
            raise _misfit("'device_traces' is not a list")
        if max(len(traces), len(segments)) > _MOST_DEVICES:
            raise _misfit(f"it lists over {_MOST_DEVICES} devices")
        events = dict(enumerate(map(self._events, traces)))
        return [
            Device(f"cuda:{index}", segments[index], events.get(index, []))
            for index in sorted({*segments, *events})
            if segments[index] or events.get(index)
        ]

    def _items(self, value: object, name: str) -> list[dict[str, Any]]:
        if type(value) is not list:
            raise _misfit(f"{name} is not a list")
        self._items_left -= len(value)
        if self._items_left < 0:
            raise Refused("repeats its entries far more than a CUDA memory snapshot does")
        if any(type(item) is not dict for item in value):
            raise _misfit(f"{name} holds something other than dicts")
        return value

    def _segment(self, entry: dict[str, Any]) -> Segment:
        segment = Segment(_number(entry, "total_size"), entry.get("is_expandable") is True)
        address = _number(entry, "address")
        for block in self._items(entry.get("blocks"), "a segment's 'blocks'"):
            address, rounded = _number(block, "address", address), _number(block, "size")
            state = block.get("state")
            if state == "active_allocated":
                # Before torch 2.1, the size asked for and the frames were under 'history'.
                origin = next(iter(self._items(block.get("history", []), "'history'")), block)
                requested = _number(block, "requested_size", _number(origin, "real_size", rounded))
                stack = self._stack(origin) if origin.get("frames") else None
                segment.live.append(LiveBlock(address, requested, stack))
            elif state == "inactive":
                segment.gaps.append(rounded)
            address += rounded
        return segment

    def _events(self, trace: object) -> list[Event]:
        events = []
        for entry in self._items(trace, "a device's trace"):
            action = entry.get("action")
            if type(action) is not str:
                raise _misfit("a trace entry has no 'action'")
            if action in _ACTIONS:
                address = _number(entry, "device_free" if action == "oom" else "addr")
                stack = self._stack(entry) if action in _ACTIONS_WITH_STACKS else None
                events.append(Event(action, address, _number(entry, "size"), stack))
        return events

    def _stack(self, entry: dict[str, Any]) -> Stack:
        frames = entry.get("frames", ())
        if type(frames) not in (list, tuple):
            raise _misfit("'frames' is not a list")
        if id(frames) not in self._stack_of_list:
            key = tuple(map(id, frames))
            if key not in self._stack_of_frames:
                self._stack_of_frames[key] = self._stacks.get(list(map(self._frame, frames)))
            self._stack_of_list[id(frames)] = self._stack_of_frames[key]
        return self._stack_of_list[id(frames)]

    def _frame(self, entry: object) -> Frame:
        if id(entry) not in self._frames:
            self._frames[id(entry)] = _checked_frame(entry)
        return self._frames[id(entry)]


def _checked_frame(entry: object) -> Frame:
    if type(entry) is dict:
        file, line, name = entry.get("filename"), entry.get("line"), entry.get("name")
        if type(file) is str and type(name) is str and type(line) is int:
            return Frame(file[-_LONGEST_NAME:], min(line, 1 << 31), name[:_LONGEST_NAME])
    raise _misfit("a frame lacks its 'filename', 'line' or 'name'")


def _number(entry: dict[str, Any], key: str, default: int | None = None) -> int:
    value = entry.get(key, default)
    if type(value) is not int or not 0 <= value < 1 << (64 if key.startswith("addr") else 48):
        raise _misfit(f"{key!r} is missing, or is not a plausible number")
    return value


def _misfit(detail: str) -> Refused:
    return Refused(f"is not a CUDA memory snapshot: {detail}")
