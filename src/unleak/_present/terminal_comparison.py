"""The result of `--against` in a terminal."""

from __future__ import annotations

from .._report.model import Difference
from .._report.words import plural
from .terminal_page import Page


def add_comparison(page: Page, differences: list[Difference]) -> None:
    if not differences:
        return
    count = sum(1 for difference in differences if difference.regression)
    page.gap()
    summary = plural(count, "regression") if count else "no regression"
    page.heading("against the earlier report", "bold red" if count else "bold green", summary)
    for difference in differences:
        page.rows(difference.change, [difference.message])
