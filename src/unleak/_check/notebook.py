"""Takes the Python out of a Jupyter notebook, with every line where it was."""

from __future__ import annotations

import json
import re
import textwrap
from dataclasses import dataclass
from typing import Any

from .._record.errors import UnleakError

MOST_CELLS = 10_000
# Cell magics whose body is ordinary Python.
_PYTHON_CELL = re.compile(
    r"%%(unleak|time|timeit|capture|prun|memit|px|wandb|writefile +\S+\.py)\b"
)
_TIMED = re.compile(r"%(?:time|timeit|memit|prun)\s+(?:-\w+\s+(?:\d+\s+)?)*(.+)")
_CAPTURED = re.compile(r"([\w, ]+=)\s*[!%]")
_ESCAPE = re.compile(r"!(?!=)|%\w|\?|[\w.]+\?\??$|(?:pip3?|conda|cd|ls|pwd|mkdir)(?: +[-\w./~]|$)")


@dataclass
class Cell:
    number: int
    """Counted from 1 at the top of the notebook, text cells included."""
    first_line: int
    text: str


def code_cells(text: str) -> list[Cell]:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        raise UnleakError("not a notebook: its JSON is damaged") from None
    entries = _entries(document)
    if len(entries) > MOST_CELLS:
        raise UnleakError(f"has more than {MOST_CELLS:,} cells")
    language = _inside(document, "metadata", "kernelspec", "language")
    if isinstance(language, str) and not language.lower().startswith("python"):
        return []
    cells = []
    line = 1
    for number, entry in enumerate(entries, 1):
        if _inside(entry, "cell_type") == "code":
            cells.append(Cell(number, line, _text_of(entry, number)))
            line += cells[-1].text.count("\n") + 1
    return cells


def without_magics(text: str) -> str:
    """The cell as plain Python: IPython's own lines become statements that do nothing."""
    start = text.lstrip()
    if start.startswith("%%") and not _PYTHON_CELL.match(start):
        return ""
    lines = []
    continued = False
    for line in textwrap.dedent(text).split("\n"):
        code = line.strip()
        indent = line[: len(line) - len(line.lstrip())]
        if continued or code.startswith("%%"):
            plain = ""
        elif timed := _TIMED.match(code):
            plain = indent + timed[1]
        elif captured := _CAPTURED.match(code):
            plain = f"{indent}{captured[1]} get_ipython()"
        elif _ESCAPE.match(code):
            plain = f"{indent}pass"
        else:
            plain = line
        continued = plain != line and code.endswith("\\") and not plain.endswith("\\")
        lines.append(plain)
    return "\n".join(lines)


def _entries(document: Any) -> list[Any]:
    entries = _inside(document, "cells")
    sheets = _inside(document, "worksheets")  # Format 3, from before 2015.
    if entries is None and isinstance(sheets, list) and sheets:
        entries = _inside(sheets[0], "cells")
    if not isinstance(entries, list):
        raise UnleakError("not a notebook: it has no cells")
    return entries


def _text_of(entry: dict[str, Any], number: int) -> str:
    parts = entry.get("source", entry.get("input")) or ""
    if not isinstance(parts, (str, list)) or not all(isinstance(part, str) for part in parts):
        raise UnleakError(f"not a notebook: the source of cell {number} is not text")
    # JSON can spell half a surrogate pair, which no file can hold.
    text = "".join(parts).encode(errors="replace").decode()
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n")


def _inside(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
