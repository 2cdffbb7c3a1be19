"""Memory in the watched process, and the record's size, over a million steps."""

from argparse import Namespace
from functools import partial

from .figures import Figures, megabytes
from .runs import Job, on_each_core, together

_STEPS = 1_000_000
_MOST_EXTRA_MB, _MOST_RISE_MB, _MOST_RECORD_MB = 20, 1, 5


def measure(options: Namespace, figures: Figures) -> None:
    task = partial(together, Job("tiny_inference", _STEPS), ("plain", "unleak"))
    ((plain, watched),) = on_each_core([task], options.cores)
    marks = zip(plain.notes["marks"], watched.notes["marks"], strict=True)
    extra = [theirs["resident"] - own["resident"] for own, theirs in marks]
    peak = watched.notes["resident_peak"] - plain.notes["resident_peak"]
    figures.table(f"Over {_STEPS:,} steps", "Measure", "Size")
    figures.row(f"Extra resident memory at step {_STEPS // 10:,}", megabytes(extra[0]))
    figures.row(f"Extra resident memory at step {_STEPS:,}", megabytes(extra[-1]))
    figures.row("Extra resident memory at its highest", megabytes(peak))
    figures.row("Record", megabytes(watched.record_bytes))
    figures.expect("extra memory, MB", max(peak, *extra) / 1e6, _MOST_EXTRA_MB)
    figures.expect("rise of extra memory, MB", (extra[-1] - extra[0]) / 1e6, _MOST_RISE_MB)
    figures.expect("record, MB", watched.record_bytes / 1e6, _MOST_RECORD_MB)
