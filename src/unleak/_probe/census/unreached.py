"""Adds what no variable reaches to the tree, under one made-up root for each cause."""

from __future__ import annotations

import atexit
import itertools
import operator
import sys
import types
from collections import OrderedDict
from typing import Any

from ..._record.holder_events import Link
from ..objects import payloads
from ..objects.references import Reference, first_references, is_followed, kind_of
from ..objects.roots import Root
from ..objects.tensors import instances_among, tensors_among
from ..runtime.caps import MOST_NAMED
from ..torch import internals
from ..trace.ledger import Ledger
from . import heap
from .graphs import GraphWalk, references_and_contexts
from .tree import Branch, Tree, describe

_MOST_CYCLE_SEARCHES = 3000  # Each is a walk of its own, within the census's time.
_MOST_NATIVE_ROOTS = 2000  # Each is a tree of its own, within the census's time.
_NEAR_A_HOOK = 30  # Objects. A hook's own variables are among the first.


class Unreached:
    def __init__(self, tree: Tree, graphs: GraphWalk, seconds: float) -> None:
        self.cycles: dict[Branch, list[Link]] = {}
        self._tree, self._graphs, self._seconds = tree, graphs, seconds
        self._roots: dict[object, Branch] = {}

    def add_all(self, objects: list[Any]) -> None:
        garbage, held = heap.split_young(objects, self._tree.seen)
        garbage.sort(key=_is_unlikely_name_for_a_cycle)
        self._add_garbage(garbage, first_references)
        self.add_unnamed(heap.on_the_value_stack(held, objects), "a running loop")
        self._add_contexts(instances_among(objects, internals.FunctionContext))
        tensors = tensors_among(objects)[-MOST_NAMED:]
        for tensor in self._unowned(tensors):
            if id(tensor) not in self._tree.seen:
                if trail := heap.cycle_through(tensor):
                    self._add("unreachable", "cycle", trail, tensor)
        self._add_hooks_of_nodes([each for each, _ in held.values()])
        self._add_garbage(garbage, heap.nameless_references)
        alone = [each for each in self._unowned(tensors) if held.get(id(each), (None, 0))[1] == 1]
        # The one reference is the C++ tensor's own, or else an extension's or a library's.
        others = [each for each in alone if not internals.is_held_natively(each)]
        if len(others) < 3 or heap.has_python_holder(others[len(others) // 2], objects):
            alone = [each for each in alone if internals.is_held_natively(each)]
        self._add_native(alone)

    def add_callbacks_of_atexit(self, objects: list[Any]) -> None:
        """Only in a copy of the process: nothing shows them but to let go of them all."""
        before = list(map(sys.getrefcount, objects))
        atexit._clear()
        after = list(map(sys.getrefcount, objects))
        held = list(itertools.compress(objects, map(operator.lt, after, before)))
        link = Link("native", "atexit", "")
        root = self._tree.plant(Root(("native", "atexit"), link, [], link))
        self._tree.adopt(root, [(("name", "atexit"), held)])
        self._settle()

    def add_survivors(self, ledger: Ledger, step: int) -> None:
        """Traced storages that no Python object stands for belong with the largest such cause."""
        roots = [root for root in self._roots.values() if root.step[0] == "unreachable"]
        if roots:
            for block in unowned_survivors(ledger, self._tree, step):
                self._tree.claim(block, max(roots, key=lambda root: root.size))

    def _unowned(self, tensors: list[Any]) -> list[Any]:
        unseen = (each for each in tensors if id(each) not in self._tree.seen)
        owned = self._tree.owners
        return [
            each for each in unseen if any(b.address not in owned for b in payloads.blocks(each))
        ]

    def _add_garbage(self, garbage: list[Any], links: heap.Links) -> None:
        ids = set(map(id, garbage))
        unseen = (each for each in garbage if id(each) not in self._tree.seen)
        for thing in itertools.islice(unseen, _MOST_CYCLE_SEARCHES):
            if trail := heap.cycle_through(thing, lambda other: id(other) in ids, links):
                self._add("garbage", "cycle", trail, thing)
        self._settle()

    def add_unnamed(self, unnamed: list[Any], owner: str) -> None:
        for thing in unnamed[:_MOST_NATIVE_ROOTS]:
            if id(thing) not in self._tree.seen:
                link = Link("native", owner, type(thing).__name__)
                root = self._tree.plant(Root(("native", id(thing)), link, [], link))
                name = heap.name_as_an_attribute(thing) if owner == "a library" else None
                self._tree.adopt(root, [(("name", name) if name else ("inside", 0), thing)])
        self._settle()

    def _add_contexts(self, contexts: list[Any]) -> None:
        """The graph holds a custom function's `ctx` natively, so no collector frees its cycle."""
        for context in contexts[-_MOST_CYCLE_SEARCHES:]:
            if self._is_unreached(context):
                if trail := heap.cycle_through(
                    context, self._is_unreached, references_and_contexts
                ):
                    self._add("unreachable", "cycle", trail, context)
        self._settle()

    def _is_unreached(self, thing: Any) -> bool:
        return id(thing) not in self._tree.seen and is_followed(thing)

    def _add_hooks_of_nodes(self, held: list[Any]) -> None:
        """A node holds its hooks natively, so a hook that keeps the node's graph shows no cycle."""
        self._settle()
        tables = [each for each in held if type(each) in (dict, OrderedDict) and len(each) == 1]
        for table in tables[:_MOST_NATIVE_ROOTS]:
            ((key, hook),) = table.items()
            if type(key) is int and callable(hook) and id(table) not in self._tree.seen:
                start = [(("attribute", "_node_hooks"), table)]
                for thing, trail in heap.search(start, heap.is_local_object, _NEAR_A_HOOK):
                    if kind_of(thing).is_tensor and not thing.is_leaf and self._unowned([thing]):
                        self._add("unreachable", "cycle", trail, table)
                        break
        self._settle()

    def _add_native(self, tensors: list[Any]) -> None:
        inputs = [each for each in tensors if each.is_leaf and each.requires_grad]
        cause = "autocast" if len(inputs) > 1 and internals.autocast_caches() else "native"
        for tensor in tensors:
            self._add("unreachable", cause, [], tensor)
        self._settle()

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
        self._tree.grow(self._graphs.allowance.deadline)

    def _settle(self) -> None:
        self._graphs.allowance.renew(self._seconds)
        self._tree.grow(self._graphs.allowance.deadline)
        self._graphs.claim_all(set())
        self._graphs.allowance.renew(self._seconds)


def unowned_survivors(ledger: Ledger, tree: Tree, step: int) -> list[payloads.Block]:
    """Storages made in one traced step, still alive, that the census has not found."""
    entries = [entry for entry in list(ledger.entries.values()) if entry.step == step]
    found = (payloads.of_storage(storage, e) for e in entries if (storage := e()) is not None)
    return [block for block in found if block and block.address not in tree.owners]


def _is_unlikely_name_for_a_cycle(thing: Any) -> int:
    if type(thing) is types.FunctionType or kind_of(thing).is_user:
        return 0
    return 1 if issubclass(type(thing), BaseException) or kind_of(thing).is_tensor else 2
