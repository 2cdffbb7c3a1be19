"""Cheap readings of the host's memory. Each gives None where the system does not offer it."""

from __future__ import annotations

import ctypes
import os
import sys
from typing import Any

if sys.platform != "win32":
    import resource


class _MallocInfo(ctypes.Structure):
    _fields_ = (
        ("unused", ctypes.c_size_t * 4),
        ("mapped", ctypes.c_size_t),
        ("unused_too", ctypes.c_size_t * 2),
        ("in_use", ctypes.c_size_t),
        ("free", ctypes.c_size_t),
        ("releasable", ctypes.c_size_t),
    )


def _find_mallinfo() -> Any:
    try:
        # PyDLL keeps the interpreter lock, so a reading never hands the thread's turn away.
        mallinfo = ctypes.PyDLL(None).mallinfo2
    except (OSError, AttributeError, TypeError):
        return None
    mallinfo.restype = _MallocInfo
    # With jemalloc or tcmalloc preloaded, glibc's own heap stays all but empty.
    return mallinfo if mallinfo().in_use > 1 << 20 else None


_mallinfo = _find_mallinfo()


def heap() -> tuple[int, int] | None:
    """The bytes that malloc has handed out, and those that it holds free."""
    if _mallinfo is None:
        return None
    info = _mallinfo()
    return info.in_use + info.mapped, info.free


def resident() -> int | None:
    fields = _read("/proc/self/statm").split()
    return int(fields[1]) * os.sysconf("SC_PAGE_SIZE") if fields else None


def resident_peak() -> int | None:
    if sys.platform == "win32":
        return None
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


def private() -> int | None:
    lines = _read("/proc/self/smaps_rollup").splitlines()
    sizes = [int(line.split()[1]) for line in lines if line.startswith(b"Private_Dirty")]
    return sizes[0] * 1024 if sizes else None


def descriptors() -> int | None:
    try:
        return os.stat("/proc/self/fd").st_size or len(os.listdir("/proc/self/fd"))
    except OSError:
        return None


def descriptor_limit() -> int | None:
    if sys.platform == "win32":
        return None
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return limit if 0 < limit < 1 << 40 else None


def _read(path: str) -> bytes:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return b""
    try:
        return os.read(descriptor, 4096)
    finally:
        os.close(descriptor)
