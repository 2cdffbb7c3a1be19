"""Measures what `unleak run` costs, and exits with 1 if a target is missed. Linux only."""

import argparse
import compileall
import importlib.util
import os
import sys

import unleak

from . import footprint, pauses, scaling, speed
from .figures import Figures

_PARTS = {"speed": speed, "footprint": footprint, "pauses": pauses, "scaling": scaling}


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.cost", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=list(_PARTS))
    parser.add_argument("--workloads", nargs="+", choices=speed.WORKLOADS)
    parser.add_argument("--pairs", type=int, default=5, help="runs with unleak (default: 5)")
    parser.add_argument("--peer-pairs", type=int, default=2, help="with each peer (default: 2)")
    parser.add_argument("--seconds", type=float, default=15, help="of a plain run (default: 15)")
    parser.add_argument("--cores", type=int, nargs="+", default=sorted(os.sched_getaffinity(0))[:4])
    options = parser.parse_args()
    if options.pairs < 1:
        parser.error("--pairs must be at least 1")
    if "speed" in options.parts and options.peer_pairs and not importlib.util.find_spec("memray"):
        parser.error("memray is not installed: pip install memray, or pass --peer-pairs 0")
    compileall.compile_dir(unleak.__path__[0], quiet=1)  # As installing it would.
    figures = Figures()
    for name in options.parts:
        _PARTS[name].measure(options, figures)
    print("", *(f"Missed: {each}" for each in figures.missed), sep="\n")
    return bool(figures.missed)


if __name__ == "__main__":
    sys.exit(main())
