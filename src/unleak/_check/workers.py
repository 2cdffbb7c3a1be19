"""Spreads a large project's files over the machine's cores."""

from __future__ import annotations

import functools
import gc
import os
import signal
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path

from .inspection import Inspection, inspect
from .project import Project

# Below this, starting processes takes longer than checking the files.
_FILES_PER_WORKER = 100
_MOST_WORKERS = 8
# Neighbouring files import the same modules, so each worker gets them in runs.
_RUN = 24
# Syntax trees are millions of live objects, which the collector would scan again and again.
_RARE_COLLECTIONS = (1_000_000, 10, 10)


def inspect_all(project: Project, files: list[Path]) -> list[Inspection]:
    workers = min(_cores(), len(files) // _FILES_PER_WORKER, _MOST_WORKERS)
    if workers > 1:
        try:
            return _in_processes(workers, project.roots, files)
        except (OSError, NotImplementedError, BrokenExecutor):
            pass  # Some sandboxes allow no processes or no semaphores.
    thresholds = gc.get_threshold()
    gc.set_threshold(*_RARE_COLLECTIONS)
    try:
        return [inspect(project, path) for path in files]
    finally:
        gc.set_threshold(*thresholds)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent alone answers Ctrl-C.
    gc.set_threshold(*_RARE_COLLECTIONS)


def _in_processes(workers: int, roots: tuple[Path, ...], files: list[Path]) -> list[Inspection]:
    pool = ProcessPoolExecutor(workers, initializer=_start_worker)
    try:
        return list(pool.map(functools.partial(_inspect, roots), files, chunksize=_RUN))
    finally:
        pool.shutdown(cancel_futures=True)


def _inspect(roots: tuple[Path, ...], path: Path) -> Inspection:
    return inspect(_project(roots), path)


@functools.cache
def _project(roots: tuple[Path, ...]) -> Project:
    return Project(roots)


def _cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1
