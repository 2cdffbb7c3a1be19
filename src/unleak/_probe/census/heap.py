"""Searches of the whole heap. Each avoids touching every object from Python, which is slow."""

from __future__ import annotations

import gc
import itertools
import operator
import sys
import types
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Container, Iterable, Iterator
from typing import Any

from ..._growth.thresholds import LEAKING_RATE
from ..objects import scales
from ..objects.references import ATOMS, Reference, copied, first_references, kind_of, state_of
from ..objects.roots import Path, module_root
from ..objects.tensors import all_tensors

Links = Callable[[Any, int], list[Reference]]
"""Gives the first so many references of an object."""
_SIZED = frozenset(map(id, (list, dict, set, deque, OrderedDict, defaultdict, bytearray)))
# Most of the heap's references start at these, and none leads straight to a container of data.
_BARE = frozenset(map(id, (types.FunctionType, types.BuiltinFunctionType, types.GenericAlias)))
_PIECE = 2048
_OWN_PACKAGE = __name__.partition(".")[0]
_YOUNG_OBJECTS = 40_000  # Garbage made on each step is among the newest objects.
_LONGEST_CYCLE_SEARCH = 400  # Objects. A cycle that a step makes is short.
_MOST_GROWN = 6  # The climb from these to a module reads the whole heap at each level.
_MOST_LENGTHS = 150_000  # They stay in the program's own memory until the next census.
# Before Python 3.11, each object on the way has a dictionary between it and its attributes.
_LEVELS_UP = 12
_WIDEST_LEVEL = 24  # Each more object slows a search for referrers.
_WEIGHED_OBJECTS = 300  # Enough to rank entries, which is all that this weight is for.


def young_objects() -> list[Any]:
    """In place of all objects: those of the two young generations, and then the other tensors."""
    young = gc.get_objects(0) + gc.get_objects(1)
    known = set(map(id, young))
    return young + [each for each in all_tensors() if id(each) not in known]


def grown_containers(
    objects: list[Any], earlier: dict[int, int] | None, reached: Container[int]
) -> tuple[dict[int, int], list[Any]]:
    """Every container's length by its id, and the few unreached ones that gained the most."""
    found: dict[int, Any] = {}
    # In pieces, since fresh memory for a million references costs more than reading them.
    for start in range(0, len(objects), _PIECE):
        piece = objects[start : start + _PIECE]
        kinds = list(map(id, map(type, piece)))
        owners = itertools.compress(piece, map(operator.not_, map(_BARE.__contains__, kinds)))
        # The collector does not list a dictionary that holds only arrays or strings, nor a buffer.
        unlisted = list(itertools.filterfalse(gc.is_tracked, gc.get_referents(*owners)))
        kinds += map(id, map(type, unlisted))
        sized = itertools.compress(piece + unlisted, map(_SIZED.__contains__, kinds))
        filled = list(filter(None, sized))
        found.update(zip(map(id, filled), filled, strict=True))
    containers = list(found.values())
    shortest = 1
    while len(containers) > _MOST_LENGTHS:
        shortest *= 4
        containers = list(
            itertools.compress(containers, map(shortest.__le__, map(len, containers)))
        )
    lengths = dict(zip(map(id, containers), map(len, containers), strict=True))
    before = earlier or lengths
    gains = {key: size - before.get(key, size) for key, size in lengths.items() - before.items()}
    longer = {key for key, gain in gains.items() if gain > 1 and key not in reached}
    grown = list(itertools.compress(containers, map(longer.__contains__, map(id, containers))))
    grown.sort(key=lambda each: (-_weight_of_newest_entry(each), -gains[id(each)]))
    return lengths, grown[:_MOST_GROWN]


def _newest_entry(container: Any) -> list[Any]:
    entries = container.values() if isinstance(container, dict) else container
    return copied(iter if isinstance(entries, set) else reversed, entries, 1)


def gains_much(container: Any) -> bool:
    return any(scales.weigh(each) >= LEAKING_RATE for each in _newest_entry(container))


def _weight_of_newest_entry(container: Any) -> int:
    """Roughly, in objects. A tensor or an array outweighs any number of others."""
    if gains_much(container):
        return 3 * _WEIGHED_OBJECTS
    level = _newest_entry(container)
    count = 0
    while level and count < _WEIGHED_OBJECTS:
        if any(kind_of(each).is_tensor or kind_of(each).is_array for each in level):
            return 2 * _WEIGHED_OBJECTS
        count += len(level)
        level = [each for each in gc.get_referents(*level)[:_WEIGHED_OBJECTS] if _is_data(each)]
    return min(count, _WEIGHED_OBJECTS)


def _is_data(thing: Any) -> bool:
    return not issubclass(type(thing), (type, types.ModuleType, types.FunctionType))


def paths_from_modules(targets: list[Any], objects: list[Any]) -> list[Path]:
    """Climbs from `targets` to the modules that hold them. `objects` is the census's own list."""
    loaded = [pair for pair in list(sys.modules.items()) if type(pair[1]) is types.ModuleType]
    modules = {id(vars(module)): name for name, module in loaded}
    wanted = set(map(id, targets))
    above, paths = {*wanted, id(targets), id(objects)}, []
    level = tuple(targets)
    for _ in range(_LEVELS_UP * bool(targets)):
        found = [
            each for each in gc.get_referrers(*level) if id(each) not in above and each is not level
        ]
        above.update(map(id, found))
        names = [modules[id(each)] for each in found if id(each) in modules]
        for name in [each for each in names if each.partition(".")[0] != _OWN_PACKAGE]:
            root = module_root(name, sys.modules[name])
            for thing, trail in search(root.variables, lambda each: id(each) in above, 10_000):
                if id(thing) in wanted:
                    wanted.remove(id(thing))
                    paths.append((root.step, *(step for step, _ in trail)))
        level = tuple(each for each in found if id(each) not in modules)[:_WIDEST_LEVEL]
        found.clear()
        if not wanted or not level:
            break
    return paths


def name_as_an_attribute(thing: Any) -> str | None:
    """`Axes._children`, for a container to which no path from a module was found."""
    holders = gc.get_referrers(thing)
    tables = [each for each in holders if type(each) is dict][:_WIDEST_LEVEL]
    for owner in (*holders, *gc.get_referrers(*tables)):
        for name, value in list(state_of(owner).items()):
            if value is thing and type(name) is str:
                return f"{type(owner).__name__}.{name}"
    return None


def search(
    start: Iterable[Reference],
    admits: Callable[[Any], bool],
    limit: int,
    links: Links = first_references,
) -> Iterator[tuple[Any, list[Reference]]]:
    """Objects in breadth-first order, each with the references that lead to it."""
    seen: set[int] = set()
    queue: deque[tuple[Iterable[Reference], list[Reference]]] = deque([(start, [])])
    while queue and len(seen) < limit:
        found, trail = queue.popleft()
        for step, thing in found:
            if id(type(thing)) not in ATOMS and id(thing) not in seen and admits(thing):
                seen.add(id(thing))
                yield thing, [*trail, (step, thing)]
                queue.append((links(thing, limit), [*trail, (step, thing)]))


def is_local_object(thing: Any) -> bool:
    """Classes and models lead everywhere, and are no part of a cycle made anew each step."""
    kind = kind_of(thing)
    return not kind.is_module and not issubclass(kind.type, (type, types.ModuleType))


def cycle_through(
    thing: Any,
    admits: Callable[[Any], bool] = is_local_object,
    links: Links = first_references,
) -> list[Reference]:
    """The shortest way from `thing` back to itself, or nothing."""
    trails = search(links(thing, _LONGEST_CYCLE_SEARCH), admits, _LONGEST_CYCLE_SEARCH, links)
    return next((trail for found, trail in trails if found is thing), [])


def nameless_references(thing: Any, count: int) -> list[Reference]:
    """All that the collector sees, for a cycle through a link that has no name."""
    return [(("inside", 0), each) for each in gc.get_referents(thing)[:count]]


def on_the_value_stack(held: dict[int, tuple[Any, int]], objects: list[Any]) -> list[Any]:
    """What has no name yet: a `for` loop's iterator, the list that a comprehension is filling."""
    found = [each for each, _ in held.values() if _is_builtin_iterator(each)]
    alone = [each for each, count in held.values() if count == 1 and type(each) in (list, dict)]
    filled = [each for each in alone if len(each) > 3 and each is not objects]
    filled = [each for each in filled if _weight_of_newest_entry(each) > _WEIGHED_OBJECTS][-8:]
    ours = {id(objects), id(alone), id(filled), *map(id, held.values())}
    for container in filled:
        if all(id(each) in ours for each in gc.get_referrers(container)):
            found.append(container)
    return found


def has_python_holder(thing: Any, objects: list[Any]) -> bool:
    """`objects` dates from before the search, and so leaves out the search's own lists."""
    holders = gc.get_referrers(thing)
    return any(any(map(operator.is_, objects, itertools.repeat(each))) for each in holders)


def _is_builtin_iterator(thing: Any) -> bool:
    return "__next__" in vars(type(thing)) and type(thing).__module__ in ("builtins", "itertools")


class _Marker:
    """Garbage by construction: it shows how many references the search itself adds."""


def split_young(
    objects: list[Any], reached: Container[int], older: int = _YOUNG_OBJECTS
) -> tuple[list[Any], dict[int, tuple[Any, int]]]:
    """The collector's own test, on the newest objects that the census has not `reached`.

    Returns the garbage, and the objects that something else holds, each with its references.
    `objects` must be the only list of them that the caller has.
    """
    young_count = sum(len(gc.get_objects(generation)) for generation in (0, 1))
    newest = objects[:young_count] + objects[young_count:][-older:]
    objects.append(_Marker())
    young = [each for each in newest if id(each) not in reached] + objects[-1:]
    del newest
    inner = Counter(map(id, gc.get_referents(*young)))
    outer = [sys.getrefcount(each) - inner[id(each)] for each in young]
    counted = zip(young, outer, strict=True)
    held = {
        id(each): (each, count - outer[-1] + inner[id(each)])
        for each, count in counted
        if count > outer[-1]
    }
    garbage = {id(each): each for each in young[:-1]}
    level = [each for each, _ in held.values()]
    while level:
        level = gc.get_referents(*(garbage.pop(id(each)) for each in level if id(each) in garbage))
    return list(garbage.values()), held
