"""How much memory the program's processes use together.

Pages that several share count once. Pages of mapped files, such as libraries and memory-mapped
datasets, do not count: the kernel drops them before it swaps.
"""

from __future__ import annotations

import time
from collections.abc import Iterable
from typing import NamedTuple

import psutil

from .processes import Tree

# Counting shared pages once is slow, so it is repeated only after this much growth or time.
_RECOUNT_BYTES = 64 << 20
_RECOUNT_SECONDS = 2.0
_RESCAN_SECONDS = 0.5
# A scan or a count is followed by a pause of at least this many times its cost.
_PAUSE_PER_COST = 400


class Usage(NamedTuple):
    resident: int
    reserved: int
    """Address space, which rises when memory is allocated and not when it is first touched."""


class _Count(NamedTuple):
    bytes: int
    pids: set[int]
    rough: int
    available: int
    expires: float


class Meter:
    """Reads the memory of a process tree, most exactly where it is near `limit`."""

    def __init__(self, tree: Tree, limit: int) -> None:
        self.limit = limit
        self.members: list[psutil.Process] = []
        self._tree = tree
        self._next_scan = 0.0
        self._available_at_scan = 0
        self._count: _Count | None = None

    def read(self) -> int:
        """Never under the truth by much, and at or above the limit only if the truth is."""
        available = psutil.virtual_memory().available
        unexplained = self._available_at_scan - available > 2 * _RECOUNT_BYTES
        if unexplained or time.monotonic() >= self._next_scan:
            self._scan(available)
        each = usages(self.members)
        rough = sum(usage.resident for usage in each.values())
        if rough < self.limit or len(each) == 1:
            return rough
        last = self._count
        if last and last.pids == each.keys() and time.monotonic() < last.expires:
            # Copy-on-write takes memory from the machine and leaves resident sizes as they were.
            growth = max(rough - last.rough, last.available - available, 0)
            if last.bytes + growth < self.limit or growth < _RECOUNT_BYTES:
                return min(last.bytes + growth, self.limit - 1)
        # Twice at the limit, because a process that ends during a count gets counted double.
        counted = self._recount(available)
        return self._recount(available) if counted >= self.limit else counted

    def _scan(self, available: int) -> None:
        began = time.thread_time()
        self.members = self._tree.members()
        self._available_at_scan = available
        cost = time.thread_time() - began
        self._next_scan = time.monotonic() + max(_RESCAN_SECONDS, _PAUSE_PER_COST * cost)

    def _recount(self, available: int) -> int:
        self._scan(available)
        began = time.thread_time()
        each = usages(self.members)
        rough = sum(usage.resident for usage in each.values())
        counted = sum(map(_share, self.members))
        lifetime = max(_RECOUNT_SECONDS, _PAUSE_PER_COST * (time.thread_time() - began))
        self._count = _Count(counted, set(each), rough, available, time.monotonic() + lifetime)
        return counted


def usages(processes: Iterable[psutil.Process]) -> dict[int, Usage]:
    """By pid, for those still there. Cheap, but a shared page counts in each that maps it."""
    found = {}
    for process in processes:
        sizes = _sizes(process.pid, "status")
        if "RssAnon" in sizes:
            resident = sizes["RssAnon"] + sizes.get("RssShmem", 0) + sizes.get("VmSwap", 0)
            found[process.pid] = Usage(resident, sizes["VmSize"])
            continue
        try:
            info = process.memory_info()
        except psutil.Error:
            continue
        if info.rss:
            found[process.pid] = Usage(info.rss, info.vms)
    return found


def _share(process: psutil.Process) -> int:
    """This process's memory, with each shared page divided among those that map it."""
    sizes = _sizes(process.pid, "smaps_rollup")
    if "Pss_Anon" in sizes:
        return sizes["Pss_Anon"] + sizes["Pss_Shmem"] + sizes.get("SwapPss", 0)
    try:
        info = process.memory_full_info()
    except psutil.Error:
        return sum(usage.resident for usage in usages([process]).values())
    return int(getattr(info, "pss", info.uss))


def _sizes(pid: int, name: str) -> dict[str, int]:
    try:
        with open(f"/proc/{pid}/{name}", encoding="latin-1") as file:
            rows = [line.split() for line in file if line.endswith(" kB\n")]
    except OSError:
        return {}
    return {row[0].rstrip(":"): int(row[1]) << 10 for row in rows if row[1].isdigit()}
