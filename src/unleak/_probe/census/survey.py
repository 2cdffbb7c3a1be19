"""One census from start to end. It usually runs in a forked child, and returns little."""

from __future__ import annotations

import gc
import pickle
import sys
import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

from ..._growth.books import most_cost
from ..._growth.thresholds import LEAKING_RATE, WORTH_A_SEARCH
from ..._record.events import NODE_BYTES, STORAGE_BYTES
from ..._record.holder_events import Link, SuspectKind
from ..objects.payloads import Block
from ..objects.references import follow, kind_of
from ..objects.roots import Path, Root, module_root, resolve
from ..objects.tensors import all_tensors
from ..runtime.frames import MISSING
from ..torch import torch
from ..trace.ledger import Ledger
from . import growth, heap, unreached
from .graphs import Allowance, Edge, GraphWalk, reaches, top_edge, top_node
from .growth import Amounts, Grown
from .sightings import Scene, Sighting
from .tree import HANDLES, Branch, Trait, Tree

_LEAST_RATE = 512  # Bytes a step. Less is a log of numbers, or free lists that fill.
# Searching a heap of more blocks than this takes seconds, and waits for a rise that is worth it.
_CROWDED_HEAP = 3_000_000
_WORTH_A_CROWDED_SEARCH = 64 << 20
# Shares of a census's time: the most for Python's objects, and the least for each later stage.
_OBJECTS_SHARE = 0.7
_LEAST_SHARE = 0.25
# A figure for each epoch comes too seldom for searches of the heap to find where they are kept.
_OPEN_FIGURES = (
    ("module", "matplotlib._pylab_helpers"),
    ("attribute", "Gcf"),
    ("attribute", "figs"),
)


@dataclass
class Order:
    roots: list[Root]
    ledger: Ledger
    step: int = 0
    memory: bytes | None = None
    """What the last census at this site left for the next."""
    steps_since: int = 0
    rise: int = 0
    """How much the counters have risen since then."""
    is_alarmed: bool = False
    """That rise is the reason for this census."""
    may_search: bool = True
    """The whole heap, if the variables do not explain that rise."""
    seeks_handles: bool = False
    """The reason is a rise in descriptors, threads, child processes or `atexit`'s callbacks."""
    need: Literal["precaution", "leak", "answer"] = "precaution"
    """An answer is for a program that has ended, or for someone who asked."""
    is_forked: bool = False
    may_list: bool = True
    """It is safe to list all objects."""
    known: dict[int, SuspectKind] = field(default_factory=dict)
    """The suspects so far, by key."""
    library_paths: list[Path] = field(default_factory=list)
    most_nodes: int = 0
    seconds: float = 2.0
    """Of CPU time, for walking objects and graphs."""


@dataclass
class Result:
    memory: bytes
    sightings: list[Sighting]
    storage_bytes: dict[str, int]
    library_paths: list[Path]
    unexplained: bool
    look_again: bool
    has_new_graphs: bool
    """Whether they are carried along takes another census to tell."""
    searched: list[str]
    cut_short: bool
    skipped_old_objects: bool
    largest_objects: tuple[list[Link], int]

    @property
    def has_found_more(self) -> bool:
        """Than the variables reach."""
        roots = (each.links[0].kind for each in self.sightings)
        return bool(self.library_paths) or "native" in roots


@dataclass
class Memory:
    amounts: growth.Table = field(default_factory=dict)
    partial: set[int] = field(default_factory=set)
    """The keys of the branches that there was no time to walk to their ends."""
    handles: int = 0
    seeks_handles: bool = False
    tops: dict[int, Edge] = field(default_factory=dict)
    """Where each tensor's graph ended."""
    addresses: set[int] = field(default_factory=set)
    weight: int = 0
    stored: int = 0
    shared: int = 0
    """The parts of the weight that are storage: ordinary, and in memory that no counter sees."""
    lengths: dict[int, int] | None = None
    beyond: int = 0
    """The weight of what no variable reaches."""
    stay_deep: bool = False
    searches: int = 0
    """Of the whole heap, so far."""


class Survey:
    def __init__(self, order: Order) -> None:
        self.order, self.tree = order, Tree()
        self.before: Memory = pickle.loads(order.memory) if order.memory else Memory()
        self.carriers: set[int] = set()
        self._now = Memory()
        self._cycles: dict[Branch, list[Link]] = {}
        self._new_paths: list[Path] = []
        self._skipped_old_objects = False
        self._searched: list[str] = []
        self._deadline = time.process_time() + order.seconds
        self._walk_roots()
        self.allowance = Allowance(order.seconds, order.most_nodes)
        self._find_carriers()
        self.allowance.renew(self._seconds_left())
        self._graphs = GraphWalk(self.tree, self.allowance)
        self._graphs.claim_all(self.carriers)

    def compare(self) -> Result:
        self._now.weight, self._now.stored, self._now.shared = self._weigh()
        self._now.lengths = self.before.lengths
        may_search = self.order.may_search and self.order.may_list
        unexplained = may_search and self._is_rise_unexplained() and not self.tree.cut_short
        self._now.handles = sum(bool(each.traits & HANDLES) for each in self.tree.branches)
        seeks_handles = self.order.seeks_handles and self._now.handles <= self.before.handles + 1
        deep = unexplained or self.before.stay_deep or seeks_handles or self.before.seeks_handles
        deep &= self.order.may_list
        self._now.searches = self.before.searches + deep
        cut_short = self.tree.cut_short  # Garbage that goes unwalked hides no holder.
        look_again = deep and self._look_beyond_variables(
            seeks_handles or self.before.seeks_handles
        )
        self._now.seeks_handles = seeks_handles and look_again
        self.tree.add_up()
        self._now.amounts = growth.tabulate(self.tree)
        self._now.partial = {
            b.key for b in self.tree.branches if b.key and b.traits & Trait.PARTIAL
        }
        grown = growth.find_growth(
            self.tree,
            self._comparable_amounts(),
            self._now.amounts,
            self.carriers,
            self.order.known,
            self.order.rise * self.order.is_alarmed,
        )
        findings = self._describe(grown) if self.order.memory else []
        self._now.addresses = set(self.tree.owners)
        self._now.stay_deep = any(each.links[0].kind == "native" for each in findings)
        by_device: dict[str, int] = defaultdict(int)
        for block, owner in self.tree.owners.values():
            by_device[block.device] += round(block.bytes * owner.weight)
        return Result(
            pickle.dumps(self._now),
            findings,
            dict(by_device),
            self._new_paths,
            unexplained and not self._now.stay_deep,
            look_again or bool(self._new_paths),
            not self._now.tops.keys() <= self.before.tops.keys(),
            self._searched,
            cut_short,
            self._skipped_old_objects,
            self._largest_objects(),
        )

    @property
    def _gained(self) -> int:
        """By all that the variables reach, since the last census."""
        return self._now.weight - self.before.weight

    def _is_rise_unexplained(self) -> bool:
        """Whether the counters rose by much more than all that the variables reach."""
        order, gained = self.order, self._gained
        least = min(order.steps_since * _LEAST_RATE, WORTH_A_SEARCH)
        if order.is_alarmed and order.rise > 2 * max(gained, least):
            # A slow rise is mostly warm-up. Until it adds up, it matters only if it is tensors.
            is_large = order.rise >= min(order.steps_since * LEAKING_RATE // 2, WORTH_A_SEARCH)
            return is_large or sum(id(each) not in self.tree.seen for each in all_tensors()) > 2
        # A second leak can hide behind a larger one that is known.
        stored = self._now.stored - self.before.stored
        shared = self._now.shared - self.before.shared
        rest = order.rise - most_cost(stored, gained - stored - shared)
        is_worth_it = (
            rest > max(order.steps_since, 16) * LEAKING_RATE // 2 * 2**self.before.searches
        )
        return is_worth_it and bool(order.known) and 2 * gained >= order.rise

    def _comparable_amounts(self) -> growth.Table:
        """A branch that was left unfinished would seem to have grown by all that was left out."""
        before, now = self.before.amounts, self._now.amounts
        doubtful = self.before.partial - self.order.known.keys()
        if not doubtful:
            return before
        carriers = {each.key for each in self.tree.branches if id(each) in self.carriers}
        # A length is exact however little was walked. It is 0 where the walk never arrived.
        doubtful -= {
            key
            for key in doubtful & self._now.partial
            if key in carriers or 0 < Amounts(*before[key]).size < Amounts(*now[key]).size
        }
        return {key: each for key, each in before.items() if key not in doubtful}

    def _seconds_left(self) -> float:
        return max(self._deadline - time.process_time(), self.order.seconds * _LEAST_SHARE)

    def _walk_roots(self) -> None:
        deadline = time.process_time() + self.order.seconds * _OBJECTS_SHARE
        planted = [(self.tree.plant(root), root) for root in self.order.roots]
        for branch, root in planted:
            # Parameters last: the `p` of a loop over them is no name for a model's weight.
            for last in (False, True):
                variables = [
                    v for v in root.variables if (type(v[1]) is torch.nn.Parameter) == last
                ]
                self.tree.adopt(branch, variables)
                # One crowded root must leave time for the others.
                now = time.process_time()
                self.tree.grow(now + max((deadline - now) * 0.7, 0.005))
        for path in (_OPEN_FIGURES, *self.order.library_paths):
            self._walk_library_path(path)

    def _walk_library_path(self, path: Path) -> None:
        thing = resolve(path[:1], None)
        if thing is MISSING or resolve(path, None) is MISSING:
            return
        branch = self.tree.seen.get(id(thing)) or self.tree.plant(module_root(path[0][1], thing))
        for step in path[1:-1]:
            thing = follow(thing, step)
            branch = self.tree.seen.get(id(thing)) or self.tree.attach(thing, branch, step)
        self.tree.adopt(branch, [(path[-1], follow(thing, path[-1]))])
        self.tree.grow(time.process_time() + self._seconds_left() / 2)

    def _find_carriers(self) -> None:
        """A carrier's graph includes the one it had at the last census."""
        candidates, seconds = [], self._seconds_left() * 2 / 3
        deadline = time.process_time() + seconds
        for branch in self.tree.attached:
            if branch.key is not None:
                top = self._now.tops[branch.key] = top_edge(branch.thing)
                earlier = self.before.tops.get(branch.key, top)
                if min(earlier[0], top[0]) >= 0 and earlier[0] != top[0]:
                    candidates.append((branch, earlier))
        for branch, earlier in candidates:
            # A carrier is found quickly. Ruling out `loss` must not use up its time.
            self.allowance.renew(seconds / min(len(candidates) + 1, 5))
            if time.process_time() > deadline:
                break
            # Where the graph is too long to tell, the gauge will: `loss` loses its old graph.
            if reaches(top_node(branch.thing), earlier, self.allowance) or self.allowance.is_late:
                self.carriers.add(id(branch))

    def _weigh(self) -> tuple[int, int, int]:
        """All of the tree so far, and its storage: ordinary, and shared."""
        total = sum(b.bytes + b.nodes * NODE_BYTES + b.python for b in self.tree.branches)
        storage = [0.0, 0.0]
        for block, owner in self.tree.owners.values():
            storage[block.shared] += block.bytes * owner.weight
            total += STORAGE_BYTES * owner.weight
        return round(total), round(storage[0]), round(storage[1])

    def _look_beyond_variables(self, seeks_handles: bool) -> bool:
        """Garbage and native code, then libraries' globals. True if another look would help."""
        order = self.order
        self._skipped_old_objects = (
            self.before.lengths is None
            and order.rise < _WORTH_A_CROWDED_SEARCH
            and sys.getallocatedblocks() > _CROWDED_HEAP
        )
        objects = heap.young_objects() if self._skipped_old_objects else gc.get_objects()
        self.allowance.renew(self._seconds_left() / 2)
        found = unreached.Unreached(self.tree, self._graphs, self._seconds_left() / 2)
        if order.is_forked:
            found.add_callbacks_of_atexit(objects)
        found.add_all(objects)
        self._searched += [
            "garbage",
            "tensors that native code holds",
            *["atexit"] * order.is_forked,
        ]
        if (step := self._traced_step()) is not None:
            found.add_survivors(order.ledger, step)
        self._cycles, self._now.beyond = found.cycles, self._weigh()[0] - self._now.weight
        rest = order.rise - max(self._gained, 0)
        explained = (self._now.beyond - self.before.beyond) * 2 > max(rest, 0)
        is_slow = (
            rest < min(order.steps_since * LEAKING_RATE // 2, WORTH_A_SEARCH) and not seeks_handles
        )
        if explained or is_slow or self._skipped_old_objects:
            return explained
        self._now.lengths, grown = heap.grown_containers(
            objects, self.before.lengths, self.tree.seen
        )
        self._new_paths = heap.paths_from_modules(grown, objects)
        for path in self._new_paths:
            self._walk_library_path(path)
        found.add_unnamed([each for each in grown if heap.gains_much(each)], "a library")
        self._searched.append("libraries' variables")
        return self.before.lengths is None

    def _traced_step(self) -> int | None:
        """The latest traced step old enough that no variable still has its values by chance."""
        steps = [step for step in self.order.ledger.whole_steps if step < self.order.step - 2]
        return max(steps, default=None)

    def _describe(self, found: list[Grown]) -> list[Sighting]:
        holders = {branch: each for each in found for branch in (each.branch, *each.copies)}
        blocks: dict[Branch, list[Block]] = defaultdict(list)
        for block, owner in self.tree.owners.values() if found else ():
            if holder := growth.holder_of(owner, holders):
                blocks[holder.branch].append(block)
        order, pairs = self.order, growth.shared_between(self.tree, holders)
        scene = Scene(self.tree, order.roots, order.ledger, self._traced_step(), order.steps_since)
        findings = []
        for grown in found:
            branch = grown.branch
            if self._only_moved(grown, blocks[branch]):
                continue
            finding = scene.describe(grown, blocks[branch], self._cycles.get(branch))
            finding.bound = finding.bound or self._slots_for_gradients(grown, blocks[branch])
            finding.gain.shares_with = [one.key or 0 for one, other in pairs if other is branch]
            findings.append(finding)
        return findings

    def _slots_for_gradients(self, grown: Grown, blocks: list[Block]) -> int | None:
        """A model whose layers are unfrozen in turn gains one gradient for each weight at most."""
        owners = [(each.address, self.tree.owners[each.address][1]) for each in blocks]
        new = [owner for address, owner in owners if address not in self.before.addresses]
        weights = sum(type(owner.thing) is torch.nn.Parameter for _, owner in owners)
        are_gradients = all(each.step[1] == "grad" for each in new) and not grown.gain.nodes
        return weights if grown.kind == "nested" and new and are_gradients and weights else None

    def _only_moved(self, grown: Grown, blocks: list[Block]) -> bool:
        """Tensors that were already there have changed hands, and the total has not risen."""
        old = all(block.address in self.before.addresses for block in blocks)
        return (
            grown.kind in ("length", "buckets", "nested")
            and old
            and self._gained * 2 < grown.gain.bytes > 0
        )

    def _largest_objects(self) -> tuple[list[Link], int]:
        named = [b for b in self.tree.branches if b.key is not None and kind_of(b.thing).container]
        largest = max(named, key=lambda branch: branch.python + branch.depth * 4096, default=None)
        if largest is None or largest.python < 1 << 20:
            return [], 0
        return largest.links(), round(largest.python)
