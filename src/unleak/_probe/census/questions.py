"""Everything that keeps given tensors alive. A tree alone names only the first to reach each."""

from __future__ import annotations

import dataclasses
import gc
import itertools
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from ..._growth.thresholds import WORTH_A_SEARCH
from ..._record.holder_events import Held, Link
from ..objects import payloads, shells
from ..objects.references import Reference, follow, kind_of, references, state_of
from ..objects.roots import Path, Root, module_root, resolve
from ..objects.tensors import tensors_among
from ..torch import internals
from . import contents, heap
from .graphs import Allowance, GraphWalk, inputs, top_node
from .growth import Amounts
from .inventory import largest_holders
from .survey import Survey
from .tree import Branch, Tree, describe

How = Literal["itself", "view", "graph"]
_MOST_KEEPERS = 1000  # More would only be counted in the answer.
_MOST_TRACED_TO_LIBRARIES = 16  # The newest stand for the rest, as the search is slow.
_UNREACHED = "no variable (native code, or a cycle through a graph)"
GARBAGE = "no variable (garbage in a reference cycle)"


@dataclass
class Story:
    dtype: str
    shape: list[int]
    device: str
    bytes: int
    shown_bytes: int
    keepers: list[tuple[list[Link], How]]
    graph: Held
    is_partial: bool


def story_of(survey: Survey, tensor: Any) -> Story:
    survey = _with_libraries(survey, [tensor])
    own = payloads.blocks(tensor)
    addresses = {block.address for block in own}
    ways = _ways_to_keep(survey, tensor, addresses)
    keepers = [
        ([*owner.links(), describe(step, thing)], ways[id(thing)])
        for owner, (step, thing) in _all_references(survey)
        # An array's `base`, say, adds nothing to the array itself.
        if id(thing) in ways and id(owner.thing) not in ways
    ]
    keepers.sort(key=lambda keeper: keeper[1] != "itself")
    graph, is_whole = _graph_of(survey, tensor)
    return Story(
        str(tensor.dtype).removeprefix("torch."),
        [] if tensor.is_nested else list(tensor.shape),
        str(tensor.device),
        sum(block.bytes for block in own),
        payloads.shown_bytes(tensor),
        keepers[:_MOST_KEEPERS],
        graph,
        survey.tree.cut_short or not is_whole,
    )


def all_holders(survey: Survey) -> list[Held]:
    """The largest holders, with libraries' globals and what no variable reaches among them."""
    if not survey.order.may_list:
        return largest_holders(survey)
    tree, objects = survey.tree, gc.get_objects()
    lost = {id(each): _unowned_bytes(tree, each) for each in tensors_among(objects)}
    if sum(lost.values()) < WORTH_A_SEARCH:
        return largest_holders(survey)
    garbage = tensors_among(heap.split_young(objects, tree.seen, len(objects))[0])
    lost.update(dict.fromkeys(map(id, garbage), 0))
    kept = [each for each in tensors_among(objects) if lost[id(each)]]
    kept.sort(key=lambda each: lost[id(each)])
    objects.clear()
    survey = _with_libraries(survey, kept[-_MOST_TRACED_TO_LIBRARIES:])
    found = largest_holders(survey)
    found += _unowned(survey, garbage, GARBAGE)
    # What a long container or a hurried walk has skipped would pass for lost.
    found += [] if tree.sampled or tree.cut_short else _unowned(survey, kept, _UNREACHED)
    return sorted(found, key=lambda held: -Amounts(bytes=held.bytes, nodes=held.nodes).weight)


def holders_of(survey: Survey, tensors: list[Any]) -> list[Held]:
    """The largest holders, counting the storages of `tensors` alone."""
    wanted = {block.address for each in tensors for block in payloads.blocks(each)}
    lost = [each for each in tensors if _unowned_bytes(survey.tree, each)]
    survey = _with_libraries(survey, lost[-_MOST_TRACED_TO_LIBRARIES:])
    tree = survey.tree
    for branch in tree.branches:
        branch.bytes = branch.nodes = 0
    tree.owners = {address: pair for address, pair in tree.owners.items() if address in wanted}
    for block, owner in tree.owners.values():
        owner.bytes += block.bytes * owner.weight
    return largest_holders(survey) + ([] if tree.sampled else _unowned(survey, tensors, _UNREACHED))


def _unowned_bytes(tree: Tree, tensor: Any) -> int:
    return sum(each.bytes for each in payloads.blocks(tensor) if each.address not in tree.owners)


def _unowned(survey: Survey, tensors: list[Any], name: str) -> list[Held]:
    """One holder of that name, for those of the tensors' storages that the survey did not meet."""
    blocks = {block.address: block for each in tensors for block in payloads.blocks(each)}
    rest = [block for address, block in blocks.items() if address not in survey.tree.owners]
    if not rest:
        return []
    kept = contents.summarize(rest, survey.order.ledger, survey.tree)
    total = sum(block.bytes for block in rest)
    return [Held([Link("name", name, "")], total, 0, kept[0].device, kept)]


def library_containers(survey: Survey, tensors: list[Any]) -> list[Path]:
    """The libraries' containers that hold those of the tensors that no variable reaches."""
    lost = [each for each in tensors if _unowned_bytes(survey.tree, each)]
    paths = _library_paths(survey, lost[-_MOST_TRACED_TO_LIBRARIES:])
    # A numbered entry is one of many, and it is the container around them that would grow.
    named = (itertools.takewhile(lambda step: type(step[1]) is str, path) for path in paths)
    return list(dict.fromkeys(map(tuple, named)))


def _with_libraries(survey: Survey, tensors: list[Any]) -> Survey:
    """A survey that also has the libraries' globals that lead to these tensors."""
    paths = _library_paths(survey, tensors)
    return Survey(dataclasses.replace(survey.order, library_paths=paths)) if paths else survey


def _library_paths(survey: Survey, tensors: list[Any]) -> list[Path]:
    if not tensors:
        return []
    seen = survey.tree.seen
    referrers = [each for each in gc.get_referrers(*tensors) if id(each) not in seen]
    tables = [each for each in referrers if type(each) is dict]
    # An object's attributes may be in a dictionary of its own, which no path names.
    owners = [
        each for each in gc.get_referrers(*tables) if any(state_of(each) is t for t in tables)
    ]
    targets = [each for each in (*referrers, *owners) if id(each) not in seen]
    paths = heap.paths_from_modules(targets, referrers) + _module_variables(tensors)
    return [path for path in paths if not _passes_through_host(path)]


def _module_variables(tensors: list[Any]) -> list[Path]:
    wanted = set(map(id, tensors))
    return [
        (("module", name), ("attribute", key))
        for name, module in list(sys.modules.items())
        for key, value in list(state_of(module).items())
        if id(value) in wanted
    ]


def _passes_through_host(path: Path) -> bool:
    """What IPython, a prompt or the last error keep has its own name already."""
    if path[0][1] in ("__main__", "__mp_main__", "sys", "builtins"):
        return True
    things = itertools.accumulate(path[1:], follow, initial=resolve(path[:1], None))
    return any(map(shells.is_host_object, things))


def _all_references(survey: Survey) -> Iterator[tuple[Branch, Reference]]:
    tree = survey.tree
    variables = {tree.seen[id(root.owner)]: root.variables for root in survey.order.roots}
    for path in survey.order.library_paths:
        if module := tree.seen.get(id(resolve(path[:1], None))):
            variables.setdefault(module, module_root(path[0][1], resolve(path[:1], None)).variables)
    # runpy's frames, say, have a module's own dictionary in a variable.
    namespaces = {
        id(state_of(root.owner)) for root in survey.order.roots if root.step[0] == "module"
    }
    for branch in tree.branches:
        if id(branch.thing) not in namespaces:
            found = references(branch.thing) if branch.parent else variables.get(branch, ())
            yield from ((branch, each) for each in found)


def _ways_to_keep(survey: Survey, tensor: Any, addresses: set[int]) -> dict[int, How]:
    """By id, the objects that keep the tensor alive with no Python reference in between."""

    def is_it(thing: Any) -> bool:
        return thing is tensor or any(b.address in addresses for b in payloads.blocks(thing))

    things = [branch.thing for branch in survey.tree.branches]
    tops = [(each, top_node(each)) for each in things if _may_have_graph(each)]
    allowance = Allowance(survey.order.seconds, survey.order.most_nodes)
    users: dict[int, list[Any]] = defaultdict(list)
    nodes, saving = {id(node): node for _, node in tops if node is not None}, []
    stack = list(nodes.values())
    while stack and allowance.spend():
        node = stack.pop()
        if any(map(is_it, [*internals.saved_values(node), getattr(node, "variable", None)])):
            saving.append(node)
        for below in inputs(node):
            users[id(below)].append(node)
            if id(below) not in nodes:
                nodes[id(below)] = below
                stack.append(below)
    survey.tree.cut_short |= bool(stack)
    keeping = set(map(id, saving))
    while saving:
        above = [each for each in users.pop(id(saving.pop()), ()) if id(each) not in keeping]
        keeping.update(map(id, above))
        saving += above
    ways: dict[int, How] = {id(each): "graph" for each, node in tops if id(node) in keeping}
    ways.update((id(each), "view") for each in things if is_it(each))
    ways[id(tensor)] = "itself"
    return ways


def _may_have_graph(thing: Any) -> bool:
    return kind_of(thing).is_tensor or kind_of(thing).is_node


def _graph_of(survey: Survey, tensor: Any) -> tuple[Held, bool]:
    """What only its graph keeps, and whether all of that was walked."""
    tree, link = Tree(), Link("native", "", "")
    root = tree.plant(Root(("native", 0), link, [], link))
    tree.attached.append(tree.attach(tensor, root, ("inside", 0)))
    allowance = Allowance(survey.order.seconds, survey.order.most_nodes)
    GraphWalk(tree, allowance).claim_all(set())
    tree.add_up()
    things = [tensor, *(branch.thing for branch in survey.tree.branches)]
    in_variables = {block.address for each in things for block in payloads.blocks(each)}
    saved = [block for address, (block, _) in tree.owners.items() if address not in in_variables]
    kept = contents.summarize(saved, survey.order.ledger, survey.tree)
    graph = Held([], sum(block.bytes for block in saved), round(root.nodes), contents=kept)
    return graph, not tree.cut_short
