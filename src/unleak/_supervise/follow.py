"""Diagnoses the record while it grows, to announce findings long before the run ends."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

# In between, a pause is half as long as the run so far.
_SHORTEST_PAUSE_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 10.0
# Looking may take this much processor time, and this share of the run on top.
_ALLOWANCE_SECONDS = 0.1
_SHARE = 0.003


@contextlib.contextmanager
def following(folder: Path, look: Callable[[], None]) -> Iterator[None]:
    """Calls `look` now and then, when the record has grown.

    That happens in a thread, so a slow diagnosis delays neither a signal nor the memory limit.
    """
    done = threading.Event()
    thread = threading.Thread(target=_follow, args=(folder, look, done), daemon=True)
    try:
        thread.start()
    except RuntimeError:  # No thread to be had: the final report is unaffected.
        yield
        return
    try:
        yield
    finally:
        done.set()
        thread.join()


def _follow(folder: Path, look: Callable[[], None], done: threading.Event) -> None:
    began, seen, uncounted, age = time.monotonic(), 0, 0.0, 0.0
    while not done.wait(min(max(age / 2, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)):
        age = time.monotonic() - began
        if time.thread_time() - uncounted > _ALLOWANCE_SECONDS + _SHARE * age:
            continue
        # A failure that lasts is met again by the final report, which says so once.
        with contextlib.suppress(Exception), os.scandir(folder) as entries:
            size = sum(entry.stat().st_size for entry in entries)
            if size != seen:
                seen = size
                look()
        # The first look mostly imports what the final report needs anyway.
        uncounted = uncounted or time.thread_time()
