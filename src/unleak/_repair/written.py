"""Which of the user's files a run wrote, so that they can be asked before it runs again."""

from __future__ import annotations

import contextlib
import os
import re
import stat
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from .harness.protocol import Write

_SEARCH_SECONDS = 3.0
_CACHES = {"__pycache__", ".git", ".unleak", "site-packages", "node_modules", ".triton", ".nv"}
_SAVES = re.compile(
    r"[^#]*\b(?:torch\.save|save_checkpoint|save_file|save_pretrained|ModelCheckpoint)\("
)


def saving_lines(sources: Mapping[str, str]) -> list[str]:
    """Where these files save a checkpoint, which a run that crashed may not have reached."""
    return [
        f"{file}:{number} | {line.strip()}"
        for file, text in sources.items()
        for number, line in enumerate(text.split("\n"), 1)
        if _SAVES.match(line)
    ]


def written_files(
    notes: Iterable[Write], program: Sequence[str], started_ns: int, scratch: Path
) -> list[str]:
    """Files still there that changed during the run, and older ones that it deleted."""
    by_kind: dict[str, set[str]] = {"written": set(), "deleted": set(), "folder": set()}
    for write in notes:
        by_kind[write.kind].add(write.path)
    # Native libraries and other programs write without notice, so likely folders are searched.
    named = [word.rpartition("=")[2] for word in program]
    folders = [".", *sorted(by_kind["folder"]), *filter(os.path.isdir, named)]
    found = {*by_kind["written"], *map(os.path.abspath, named), *_files_under(folders)}
    changed = {path for path in found if _changed_since(path, started_ns)} | by_kind["deleted"]
    kept = (path for path in changed if not _is_cache(path) and scratch not in Path(path).parents)
    return sorted(map(_shortest, kept))


def _files_under(folders: Iterable[str]) -> Iterator[str]:
    """Shallow ones first, so that a large data set cannot use up the time."""
    deadline = time.monotonic() + _SEARCH_SECONDS
    waiting = [os.path.abspath(folder) for folder in folders]
    seen = set(waiting)
    for folder in waiting:
        if _is_cache(folder):
            continue
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if time.monotonic() > deadline:
                    return
                if not entry.is_dir(follow_symlinks=False):
                    entry.stat(follow_symlinks=False)  # Here, to count against the deadline.
                    yield entry.path
                elif entry.path not in seen:
                    seen.add(entry.path)
                    waiting.append(entry.path)


def _changed_since(path: str, started_ns: int) -> bool:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return False
    # A copy that keeps its source's modification time still has a new change time.
    is_recent = status.st_ctime_ns >= started_ns
    return stat.S_ISREG(status.st_mode) and is_recent and not _is_our_output(status)


def _is_our_output(status: os.stat_result) -> bool:
    """As with `unleak fix train.py > log.txt`."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError, AttributeError):
            if os.path.samestat(status, os.fstat(stream.fileno())):
                return True
    return False


def _is_cache(path: str) -> bool:
    parts = Path(path).parts
    if parts[1:2] in (("proc",), ("sys",)) or parts[1:3] in (("dev", "stdout"), ("dev", "stderr")):
        return True
    inside = Path(_shortest(path)).parts
    return any(part in _CACHES or part.startswith("torchinductor_") for part in inside)


def _shortest(path: str) -> str:
    cwd = Path.cwd()
    return str(Path(path).relative_to(cwd)) if Path(path).is_relative_to(cwd) else path
