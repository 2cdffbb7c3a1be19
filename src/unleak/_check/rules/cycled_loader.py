"""`itertools.cycle` over a DataLoader."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ..._report.model import Finding
from ..flow.trace import Trace
from ..flow.values import Container, Stream, Value
from ..flow.vocabulary import LOADER_NAME
from ..syntax import last_name
from .registry import flow_rule
from .wording import finding, place, quote


@flow_rule
def find(trace: Trace) -> Iterator[Finding]:
    for site, (iterable,) in trace.of("cycle"):
        given = site.node.args[0] if isinstance(site.node, ast.Call) else site.node
        certain = _is_loader(iterable)
        name = last_name(given) or iterable.name
        is_named_so = LOADER_NAME.search(name) and not name.endswith("s")
        if certain or (is_named_so and not isinstance(iterable, Container)):
            loader = quote(given)
            yield finding(
                "cycled-loader",
                "error" if certain else "warning",
                place(site),
                f"itertools.cycle keeps every batch that {loader} yields",
                [
                    "cycle saves each item to replay it, so a whole epoch stays in memory, and "
                    "later epochs are not shuffled again."
                ],
                f"Use itertools.chain.from_iterable(itertools.repeat({loader})), which starts the "
                "loader again each time.",
                holder=quote(site.node),
            )


def _is_loader(value: Value) -> bool:
    return (
        any(map(_is_loader, value.sources)) if isinstance(value, Stream) else value.role == "loader"
    )
