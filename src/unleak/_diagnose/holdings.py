"""Puts recorded paths and storages into the report's words."""

from __future__ import annotations

import math

from .._record.holder_events import Inventory, Kept, Link
from .._record.paths import expression, piece
from .._report.model import Content, Holding
from .process import Watched

_RNN_TYPES = ("RNN", "GRU", "LSTM")


def held_by(path: list[Link]) -> list[str]:
    """Such as main(), model, .first_state."""
    root, *links = path
    words = [f"{root.name}()"] if root.kind == "frame" else [root.name] * (root.name != "__main__")
    for link in links:
        if link.kind == "inside":
            words.append(f"its {link.type}")
        elif link.kind in ("closure", "default"):
            what = "variable" if link.kind == "closure" else "default for"
            words.append(f"its {what} {link.name}")
        else:
            is_variable = link.kind == "name" or (link is links[0] and root.kind == "module")
            words.append(link.name if is_variable else piece(link))
    return words


def content_of(kept: Kept, watched: Watched, scale: float = 1.0) -> Content:
    content = Content(kept.dtype, kept.shape, round(kept.bytes * scale), kept.device)
    content.origin, content.module = watched.sources.innermost(kept.origin), kept.module
    if kept.parameters_of:
        content.explanation = (
            f"{math.prod(kept.shape):,} elements, exactly the number of parameters in "
            f"{kept.parameters_of}"
        )
        if kept.parameters_type in _RNN_TYPES and kept.device.startswith("cuda"):
            content.explanation += ", whose weights cuDNN copies into one flat buffer"
    return content


def holdings_of(watched: Watched) -> list[Holding]:
    """The answer to a question is dropped once the program has gone on to its end."""
    inventory = watched.log.last(Inventory)
    if inventory is None or (inventory.reason == "asked" and watched.job_end is not None):
        return []
    return [
        Holding(
            expression(held.path),
            held.bytes,
            held.nodes,
            held.device,
            watched.label or None,
            held_by(held.path),
            [content_of(kept, watched) for kept in held.contents],
        )
        for held in inventory.holders
        if held.path
    ]
