"""Prints measurements as Markdown tables, and keeps count of the targets that they miss."""

import statistics
from collections.abc import Sequence


class Figures:
    def __init__(self) -> None:
        self.missed: list[str] = []

    def table(self, title: str, *columns: str) -> None:
        print(f"\n{title}\n")
        self.row(*columns)
        self.row(*("---" for _ in columns))

    def row(self, *cells: str) -> None:
        print(f"| {' | '.join(cells)} |", flush=True)

    def expect(self, what: str, value: float, most: float) -> None:
        if value > most:
            self.missed.append(f"{what}: {value:.3f}, where the target is {most:.3g}")


def spread(values: Sequence[float], digits: int = 3) -> str:
    middle, low, high = (f"{pick(values):.{digits}f}" for pick in (statistics.median, min, max))
    return f"{middle} ({low} to {high})" if len(values) > 1 else middle


def megabytes(count: float) -> str:
    return f"{count / 1e6:,.1f} MB"
