"""Replays one device's trace into the lifetime of every block.

Time is counted in allocations: moment N is just after the Nth, and moment 0 is the start of the
trace. The trace is a ring buffer that may begin anywhere, so the start is worked out from the
blocks that were freed without being allocated, and from those that the snapshot found alive.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import accumulate

from .parse import Device, Event
from .stacks import Stack

_RESERVING = {"segment_alloc": 1, "segment_map": 1, "segment_free": -1, "segment_unmap": -1}


@dataclass(slots=True)
class Block:
    size: int
    stack: Stack | None
    born: int = 0
    last: int | None = None
    """The last moment at which it was alive. None if it was never freed."""

    def alive_at(self, moment: int) -> bool:
        return self.born <= moment and (self.last is None or moment <= self.last)


@dataclass
class Failure:
    """An allocation that ran out of memory."""

    moment: int
    requested: int
    device_free: int
    stack: Stack | None
    live: int
    """During the replay, this and `reserved` lack what there was at the start of the trace."""
    reserved: int


@dataclass
class History:
    device: Device
    older: list[Block] = field(default_factory=list)
    """Allocated before the trace begins."""
    traced: list[Block] = field(default_factory=list)
    """In order of birth: the block born at moment N is at index N - 1."""
    live: list[int] = field(default_factory=list)
    """Bytes at each moment."""
    reserved: list[int] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    lacks_frees: bool = False
    """The trace was recorded without its frees, so only the final state was used."""

    def alive_at(self, moment: int) -> list[Block]:
        return [block for block in (*self.older, *self.traced[:moment]) if block.alive_at(moment)]


def replay(device: Device) -> History:
    final = {block.address: block for segment in device.segments for block in segment.live}
    actions = {event.action for event in device.events}
    # `skip_actions` can leave either kind of free out of the trace, or both.
    free = "free_requested" if "free_requested" in actions else "free_completed"
    history = History(device)
    events = device.events
    if free not in actions and device.segments:
        addresses = [event.address for event in events if event.action == "alloc"]
        if len(final.keys() & addresses) < len(addresses):
            history.lacks_frees = True
            events = [event for event in events if event.action == "oom"]
    alive = _follow(history, events, free)
    history.older += [
        Block(block.size, block.stack) for address, block in final.items() if address not in alive
    ]
    _count_live(history)
    return history


def _follow(history: History, events: list[Event], free: str) -> dict[int, Block]:
    """Fill in lifetimes, failures and reserved bytes. Returns the blocks never freed."""
    alive: dict[int, Block] = {}
    live = reserved = 0
    history.reserved.append(0)
    for action, address, size, stack in events:
        moment = len(history.traced)
        if action in ("alloc", free) and (freed := alive.pop(address, None)):
            freed.last = moment
            live -= freed.size
        elif action == free:
            history.older.append(Block(size, None, last=moment))
            live -= size
        if action == "alloc":
            alive[address] = Block(size, stack, born=moment + 1)
            history.traced.append(alive[address])
            history.reserved.append(reserved)
            live += size
        elif action == "oom":
            history.failures.append(Failure(moment, size, address, stack, live, reserved))
        else:
            reserved += _RESERVING.get(action, 0) * size
    at_end = sum(segment.size for segment in history.device.segments)
    at_start = max(0, at_end - reserved)
    history.reserved = [max(0, at_start + change) for change in history.reserved]
    for failure in history.failures:
        failure.reserved += at_start
    return alive


def _count_live(history: History) -> None:
    changes = [0] * (len(history.traced) + 2)
    for block in (*history.older, *history.traced):
        changes[block.born] += block.size
        if block.last is not None:
            changes[block.last + 1] -= block.size
    history.live = list(accumulate(changes[:-1]))
    for failure in history.failures:
        failure.live += history.live[0]
        failure.reserved = max(failure.reserved, failure.live)
