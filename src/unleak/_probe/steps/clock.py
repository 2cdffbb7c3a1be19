"""Finds the program's steps: one ends when a site that has fired in it fires again."""

from __future__ import annotations

import sys
import threading
import weakref
from collections.abc import Callable
from types import FrameType

from ..._record.events import Frame, SiteKind
from ..runtime import loops
from ..runtime.caps import MOST_CACHED
from ..runtime.frames import is_user_file, outward, user_stack
from ..torch import internals

_MOST_SITES = 256  # Each is written to the record with its stack.
_DEEPEST_STACK = 64  # Frames. The stack is read at every outermost call.
_MUCH_LARGER = 1.5  # Less is the ordinary spread of batch lengths.
# An inner loop that turns this often with no step around it is the real loop after all.
_LONGEST_INNER_LOOP = 4096
_MOST_MODULES_IN_A_STEP = 512  # More than any list of layers.
_NEW_MODULES = 4  # In a row. A class gains a reference or two for other reasons.


Offsets = tuple[tuple[int, int], ...]
"""From the inside out: the id of each frame's code, and its offset."""


class CallSite:
    def __init__(self, number: int, kind: SiteKind, stack: list[loops.Position]) -> None:
        self.id = number
        self.kind = kind
        self.stack = stack
        self.offsets: Offsets = ()
        """Of its latest call. They differ a little as Python specializes its instructions."""
        self.turns = 0
        self.steps_ended = 0
        self.user_stack: list[Frame] = []
        self.last_step = -1
        self.calls_in_step = 0
        self.module: Callable[[], object] = lambda: None
        # The references to that module's class, and at how many calls in a row they had risen.
        self.instances = (0, 0)
        self.last_called = 0
        # Turns many times a batch, as a loop over time steps does, and so ends no step.
        self.inner = False
        self.longest_burst = self.input_size = self._largest_input = 0
        # For a loader: which sites fired next after its last two calls.
        self.followers: tuple[CallSite | None, CallSite | None] = (None, None)
        # For a site that marks batches: how it is finding out which others are inner.
        self.checks_left = 0
        self.known_sites = 0
        self.others: dict[CallSite, tuple[int, int]] = {}

    @property
    def most_usual_input(self) -> float:
        return self._largest_input * _MUCH_LARGER

    def sees_larger_input(self, caller: FrameType) -> bool:
        """Call from its tap. Whether the module's input is much larger than any before."""
        size = self.input_size = 0 if self.inner else internals.size_of_forward_input(caller)
        if size <= self.most_usual_input:
            return False
        is_first, self._largest_input = not self._largest_input, size
        return not is_first

    def is_deeper_than(self, other: CallSite) -> bool:
        own, theirs = loops.enclosing(self.stack), loops.enclosing(other.stack)
        return bool(own) and own[-1] not in theirs and any(loop in theirs for loop in own)


class Clock:
    def __init__(self) -> None:
        self.step = 0
        """Steps finished so far."""
        self.sites: list[CallSite] = []
        self.step_has_work = False
        self.threads: set[int] = set()
        """The first two that have taken steps."""
        self.pacer: SiteKind | None = None
        """Once set, each site of this kind ends a step, and no other does."""
        self._by_offsets: dict[Offsets, CallSite] = {}
        self._by_positions: dict[tuple[object, ...], CallSite] = {}
        self._new_loader: CallSite | None = None
        self._last_fired: CallSite | None = None
        self._adding = threading.Lock()

    @property
    def has_threads(self) -> bool:
        return len(self.threads) > 1

    def site_at(self, kind: SiteKind, frame: FrameType) -> CallSite | None:
        """None inside backward or a transform, which a known stack rules out at no cost."""
        offsets: list[tuple[int, int]] = []
        current: FrameType | None = frame
        while current is not None and len(offsets) < _DEEPEST_STACK:
            offsets.append((id(current.f_code), current.f_lasti))
            current = current.f_back
        key = tuple(offsets)
        site = self._by_offsets.get(key)
        # Two threads must not give two sites one number, and neither may wait for the other.
        if site is None and not internals.takes_no_step() and self._adding.acquire(blocking=False):
            try:
                site = self._add(kind, frame, key)
            finally:
                self._adding.release()
        if site is not None:
            site.offsets = key
        return site

    def count(self, site: CallSite, calls: int) -> None:
        """Calls at an inner site that went by."""
        site.turns += calls
        site.calls_in_step += calls

    def repeat(self, sites: list[CallSite], ender: CallSite) -> None:
        """Calls that went by, each doing as it did in the last step."""
        for site in sites:
            site.turns += 1
            if site is ender:
                self.step += 1
                site.steps_ended += 1
            site.last_step = self.step
        for site in sites[-1:]:
            self._last_fired, self.step_has_work = site, site.kind != "loader" or site is not ender

    def fire(self, site: CallSite, subject: object) -> bool:
        """Count one call. True if it ends a step and begins the next."""
        if len(self.threads) < 2:
            self.threads.add(threading.get_ident())
        if self.pacer is not None or site.kind == "manual":
            return self._fire_paced(site)
        earlier, self._last_fired = self._last_fired, site
        if earlier is not None and earlier.kind == "loader":
            earlier.followers = (earlier.followers[1], site)
        repeats = site.last_step == self.step
        site.calls_in_step = site.calls_in_step + 1 if repeats else 1
        if site.inner:
            site.turns += 1
            site.last_step, self.step_has_work = self.step, True
            site.inner = site.calls_in_step < max(_LONGEST_INNER_LOOP, 20 * site.longest_burst)
            return False
        if site.kind == "loader" and not internals.batches_yielded(subject):
            # The last epoch's final call found no batch, so the step that it began is empty.
            # Some frameworks count the batches and never make that call.
            site.turns += site.followers[0] is site.followers[1] is not None
            self._new_loader = site
            ends = repeats and self.step_has_work
        elif repeats and site.kind == "forward" and self._is_next_layer(site, subject):
            return False
        else:
            site.turns += 1
            ends = repeats
        if site.kind == "forward":
            if site.module() is not subject and type(subject).__weakrefoffset__:
                site.module = weakref.ref(subject)
        elif site.kind in ("loader", "backward"):
            self._find_inner_sites(site)
        if ends:
            self.step += 1
            site.steps_ended += 1
            self._new_loader, site.calls_in_step = None, 1
        self.step_has_work = site.kind != "loader" or (self.step_has_work and not ends)
        site.last_step = self.step
        return ends

    def turns(self) -> dict[str, int]:
        return {str(site.id): site.turns for site in self.sites if site.turns}

    def _fire_paced(self, site: CallSite) -> bool:
        self.pacer = self.pacer or site.kind
        ends = site.kind == self.pacer
        site.turns += 1
        self.step += ends
        site.steps_ended += ends
        site.last_step, self.step_has_work = self.step, False
        return ends

    def _is_next_layer(self, site: CallSite, module: object) -> bool:
        """`for layer in layers: x = layer(x)` calls one site with one module after another."""
        first = site.module()
        earlier_call, site.last_called = site.last_called, id(module)
        if first is None or first is module or earlier_call == id(module):
            return False
        # A loop that makes a new model on each turn is one over trials.
        (earlier, rises), count = site.instances, sys.getrefcount(type(first))
        site.instances = (count, rises + 1 if count > earlier else 0)
        return site.instances[1] < _NEW_MODULES and site.calls_in_step < _MOST_MODULES_IN_A_STEP

    def _add(self, kind: SiteKind, frame: FrameType, key: Offsets) -> CallSite | None:
        if len(self._by_offsets) >= MOST_CACHED:
            return None
        stack = [(each.f_code, each.f_lasti) for each in outward(frame)][:_DEEPEST_STACK][::-1]
        positions = tuple((id(code), loops.source_position(code, at)) for code, at in stack)
        site = self._by_positions.get(positions)
        if site is None:
            if len(self.sites) >= _MOST_SITES:
                return None
            site = self._by_positions[positions] = CallSite(len(self.sites), kind, stack)
            site.inner, site.user_stack = self._looks_inner(site), user_stack(frame)
            self.sites.append(site)
        self._by_offsets[key] = site
        return site

    def _looks_inner(self, site: CallSite) -> bool:
        """Decided at first sight, so that a time loop's turns never pass for steps."""
        if site.kind not in ("forward", "backward", "optimizer"):
            return False
        if self._new_loader is not None and site.is_deeper_than(self._new_loader):
            return True
        if site.kind != "forward":
            for other in self.sites:
                if other.inner and self._new_loader is None and not other.is_deeper_than(site):
                    other.inner = other.last_step != self.step
            return False
        if any(other.kind == "backward" for other in self.sites):
            return False
        own = [(code, at) for code, at in site.stack if is_user_file(code.co_filename)]
        around = loops.enclosing(own)
        if len(around) < 2 or "backward" in around[-1].names:
            return False
        *outer, innermost = around
        codes = [code for code, _ in own]
        between = codes[codes.index(outer[-1].code) + 1 : codes.index(innermost.code) + 1]
        below = codes[codes.index(innermost.code) + 1 :]
        if any("backward" in code.co_names for code in below):
            return False
        return "backward" in outer[-1].names or any("backward" in c.co_names for c in between)

    def _find_inner_sites(self, batch: CallSite) -> None:
        """A deeper site that turned several times in each of the last two batches is inner."""
        if batch.known_sites != len(self.sites):
            batch.known_sites, batch.checks_left = len(self.sites), 4
        if not batch.checks_left:
            return
        batch.checks_left -= 1
        kinds = ("forward",) if batch.kind == "backward" else ("forward", "backward", "optimizer")
        earlier, batch.others = batch.others, {}
        for site in self.sites:
            if site.kind in kinds:
                turns, last_burst = earlier.get(site, (site.turns, 0))
                burst = site.turns - turns
                if min(burst, last_burst) > 1 and site.is_deeper_than(batch):
                    site.inner, site.longest_burst = True, max(burst, last_burst)
                if batch.checks_left:
                    batch.others[site] = (site.turns, burst)
