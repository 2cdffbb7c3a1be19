"""The peak as trees for the icicle chart: by module, and by kind."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..._report.model import Peak, PeakPart, Place

_MOST_PARTS = 1500
_DEEPEST_MODULE = 12
_UNLISTED = "smaller parts"


@dataclass
class _Node:
    categories: Counter[str] = field(default_factory=Counter)
    children: dict[str, _Node] = field(default_factory=dict)
    source: str | None = None

    def add(self, path: list[str], part: PeakPart) -> None:
        self.categories[part.category] += part.bytes
        if path:
            self.children.setdefault(path[0], _Node()).add(path[1:], part)
        else:
            self.source = (part.place.source or "")[:200] if part.place else None

    def plain(self, name: str) -> dict[str, Any]:
        children = sorted(self.children.items(), key=lambda item: -item[1].categories.total())
        return {
            "name": name,
            "bytes": self.categories.total(),
            "kinds": self.categories.most_common(),
            "source": self.source,
            "children": [child.plain(label) for label, child in children],
        }


def trees(peak: Peak) -> dict[str, dict[str, Any]]:
    parts = [part for part in peak.parts[:_MOST_PARTS] if part.bytes > 0]
    if not parts:
        return {}
    rest = peak.bytes - sum(part.bytes for part in parts)

    def tree(path: Callable[[PeakPart], list[str]]) -> dict[str, Any]:
        root = _Node()
        for part in parts:
            root.add(path(part), part)
        if rest > 0:
            root.add([_UNLISTED], PeakPart("other", rest, 0))
        return root.plain(f"peak on {peak.device}")

    first = "module" if any(part.module for part in parts) else "file"
    return {
        first: tree(lambda part: [*_owner(part), _line(part) or part.category]),
        "kind": tree(lambda part: [part.category, *_owner(part), *filter(None, [_line(part)])]),
    }


def _owner(part: PeakPart) -> list[str]:
    if part.module:
        return part.module.split(".", _DEEPEST_MODULE)
    if part.place:
        function = part.place.function
        return [
            _base_name(part.place),
            *([function] if function and function != "<module>" else []),
        ]
    return []


def _line(part: PeakPart) -> str | None:
    if part.place is None:
        return None
    # The number leads, since a narrow block shows only the start of its name.
    return f"line {part.place.line}" + (f" of {_base_name(part.place)}" if part.module else "")


def _base_name(place: Place) -> str:
    return re.split(r"[/\\]", place.file)[-1]
