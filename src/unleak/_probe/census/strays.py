"""Memory that the user's variables do not reach: libraries' globals, garbage, and native code's."""

from __future__ import annotations

import gc
import itertools
import sys
import types
from collections import Counter, deque
from collections.abc import Callable, Iterable
from typing import Any

from ..._record.holder_events import Link
from .. import internals
from ..trace.ledger import Ledger, existing_tensors
from . import payloads
from .graphs import top_node
from .references import ATOMS, Reference, first_references, kind_of
from .roots import Path, Root, module_root
from .tree import Branch, Tree, describe

_SIZED = frozenset(map(id, (list, dict, set, deque)))
_MOST_TARGETS = 16
_MOST_CYCLE_SEARCHES = 3000
_MOST_NATIVE_ROOTS = 2000
_LONGEST_CYCLE_SEARCH = 400


def container_lengths(objects: list[Any]) -> dict[int, int]:
    sized = _SIZED | {id(kind) for kind in _plain_dict_types()}
    found = list(itertools.compress(objects, map(sized.__contains__, map(id, map(type, objects)))))
    found = list(filter(None, found))
    return dict(zip(map(id, found), map(len, found), strict=True))


def _plain_dict_types() -> list[type]:
    return [kind for kind in dict.__subclasses__() if kind.__module__ == "collections"]


def stray_tensors(objects: list[Any], tree: Tree) -> list[Any]:
    unseen = [each for each in existing_tensors(objects) if id(each) not in tree.seen]
    return [
        tensor
        for tensor in unseen[:20_000]
        if any(block.address not in tree.owners for block in payloads.blocks(tensor))
    ]


class Reachability:
    """Everything that the interpreter's modules and the running frames reach, level by level."""

    def __init__(self, roots: list[Root]) -> None:
        level = [*sys.modules.values(), *(value for r in roots for _, value in r.variables)]
        self.ids = set(map(id, level))
        self._levels = []
        while level:
            self._levels.append(level)
            found = list(filter(gc.is_tracked, gc.get_referents(*level)))
            by_id = dict(zip(map(id, found), found, strict=True))
            fresh = by_id.keys() - self.ids
            self.ids |= fresh
            level = list(map(by_id.__getitem__, fresh))

    def library_paths(self, targets: set[int]) -> list[Path]:
        """A path from a module to each of the objects with these ids."""
        allowed, wanted = set(targets), set()
        for below, above in itertools.pairwise(reversed(self._levels)):
            wanted |= targets.intersection(map(id, below))
            wanted = {
                id(each)
                for each in above
                if wanted and wanted & set(map(id, gc.get_referents(each)))
            }
            allowed |= wanted
        paths: list[Path] = []
        for name, module in list(sys.modules.items()):
            if id(module) in wanted and not name.startswith("unleak"):
                root = module_root(name, module)
                search = _search(root.variables, lambda thing: id(thing) in allowed, 10_000)
                for thing, trail in search:
                    if id(thing) in targets:
                        targets = targets - {id(thing)}
                        paths.append((root.step, *(step for step, _ in trail)))
        return paths[:_MOST_TARGETS]


def _search(
    start: Iterable[Reference], admits: Callable[[Any], bool], limit: int
) -> Iterable[tuple[Any, list[Reference]]]:
    """Objects in breadth-first order, each with the references that lead to it."""
    seen: set[int] = set()
    queue: deque[tuple[Iterable[Reference], list[Reference]]] = deque([(start, [])])
    while queue and len(seen) < limit:
        found, trail = queue.popleft()
        for step, thing in found:
            if id(type(thing)) not in ATOMS and id(thing) not in seen and admits(thing):
                seen.add(id(thing))
                yield thing, [*trail, (step, thing)]
                queue.append((first_references(thing, limit), [*trail, (step, thing)]))


def is_local_object(thing: Any) -> bool:
    """Classes and models lead everywhere, and are no part of a cycle made anew each step."""
    kind = kind_of(thing)
    return not kind.is_module and not issubclass(kind.type, (type, types.ModuleType))


def cycle_through(
    thing: Any, admits: Callable[[Any], bool] = is_local_object, node: Any = None
) -> list[Reference]:
    """The shortest way from `thing` back to itself, or nothing. `node` is a tensor's grad_fn."""
    start = first_references(thing, _LONGEST_CYCLE_SEARCH)
    for found, trail in _search(
        [*start, (("attribute", "grad_fn"), node)], admits, _LONGEST_CYCLE_SEARCH
    ):
        if found is thing:
            return trail
    return []


class _Marker:
    """Garbage by construction: it shows how many references the search itself adds."""


def split_unreachable(objects: list[Any], reachable: set[int]) -> tuple[list[Any], list[Any]]:
    """The collector's own test: garbage, and the objects that something outside Python holds."""
    objects.append(_Marker())
    lost = [each for each in objects if id(each) not in reachable]
    inner = Counter(map(id, gc.get_referents(*lost)))
    outer = [sys.getrefcount(each) - inner[id(each)] for each in lost]
    held = [each for each, count in zip(lost, outer, strict=True) if count > outer[-1]]
    garbage = {id(each): each for each in lost[:-1]}
    level = held
    while level:
        level = gc.get_referents(*(garbage.pop(id(each)) for each in level if id(each) in garbage))
    return list(garbage.values()), held


class Groups:
    """Adds what no variable reaches to the tree, under one made-up root for each cause."""

    def __init__(self, tree: Tree, deadline: float) -> None:
        self.cycles: dict[Branch, list[Link]] = {}
        self._tree, self._deadline = tree, deadline
        self._roots: dict[object, Branch] = {}

    def add_garbage(self, garbage: list[Any]) -> None:
        ids = set(map(id, garbage))
        garbage.sort(key=_is_unlikely_name_for_a_cycle)
        unseen = (each for each in garbage if id(each) not in self._tree.seen)
        for thing in itertools.islice(unseen, _MOST_CYCLE_SEARCHES):
            if trail := cycle_through(thing, lambda other: id(other) in ids):
                self._add("garbage", "cycle", trail, thing)

    def add_native_roots(self, held: list[Any]) -> None:
        """Such as the iterator of a running `for` loop, which has no name."""
        iterators = [each for each in held if "__next__" in vars(type(each))]
        for thing in iterators[:_MOST_NATIVE_ROOTS]:
            if id(thing) not in self._tree.seen:
                link = Link("native", "a running loop", type(thing).__name__)
                root = self._tree.plant(Root(("native", id(thing)), link, [], link))
                self._tree.adopt(root, [(("inside", 0), thing)])
        self._tree.grow(self._deadline)

    def add_cycles(self, tensors: list[Any]) -> None:
        for tensor in tensors:
            if id(tensor) not in self._tree.seen:
                if trail := cycle_through(tensor, node=top_node(tensor)):
                    self._add("unreachable", "cycle", trail, tensor)

    def add_others(self, tensors: list[Any]) -> None:
        tensors = stray_tensors(tensors, self._tree)
        inputs = [each for each in tensors if each.is_leaf and each.requires_grad]
        cause = "autocast" if len(inputs) > 1 and internals.autocast_caches() else "native"
        for tensor in tensors:
            self._add("unreachable", cause, [], tensor)

    def add_survivors(self, ledger: Ledger, step: int) -> None:
        """Traced storages that no Python object stands for belong with the largest such cause."""
        roots = [root for root in self._roots.values() if root.step[0] == "unreachable"]
        if roots:
            for block in unowned_survivors(ledger, self._tree, step):
                self._tree.claim(block, max(roots, key=lambda root: root.size))

    def _add(self, kind: str, cause: str, trail: list[Reference], thing: Any) -> None:
        links = [describe(*reference) for reference in trail]
        shape = tuple((link.type, "" if link.name.isdigit() else link.name) for link in links)
        root = self._roots.get(key := (kind, cause, shape))
        if root is None:
            link = Link("native", cause, "")
            root = self._roots[key] = self._tree.plant(Root((kind, key), link, [], link))
            root.opens = False
            self.cycles[root] = [link, *links]
        root.size += 1
        self._tree.adopt(root, [(("inside", 0), thing)])
        self._tree.grow(self._deadline)


def unowned_survivors(ledger: Ledger, tree: Tree, step: int) -> list[payloads.Block]:
    """Storages made in one traced step, still alive, that the census has not found."""
    entries = [entry for entry in list(ledger.entries.values()) if entry.step == step]
    found = (payloads.of_storage(storage, e) for e in entries if (storage := e()) is not None)
    return [block for block in found if block and block.address not in tree.owners]


def _is_unlikely_name_for_a_cycle(thing: Any) -> int:
    if type(thing) is types.FunctionType or kind_of(thing).is_user:
        return 0
    return 1 if issubclass(type(thing), BaseException) or kind_of(thing).is_tensor else 2
