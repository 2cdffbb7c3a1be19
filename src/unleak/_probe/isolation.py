"""Runs a census in a forked child, where it can neither harm nor be seen by the program.

Walking a graph from Python leaves a wrapper on each node, and freeing a long chain of those
overflows the stack. In a child the wrappers, and all else that a census allocates, die with it.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import operator
import os
import pickle
import select
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, TypeVar

if sys.platform != "win32":
    import resource

T = TypeVar("T")
_DEADLINE_SECONDS = 45
_SIGNAL_AT_PARENTS_DEATH = 1  # PR_SET_PDEATHSIG
_NO_DEPRECATION = ("ignore", None, DeprecationWarning, None, 0)
_call = operator.methodcaller("__call__")


class ForkRefused(Exception):
    """The system has no fork, or would not allow one now."""


class CensusLost(Exception):
    """The child crashed, hung or failed."""


class CensusOverdue(CensusLost):
    """The child was still at work at the deadline."""


def in_child(work: Callable[[], T]) -> T:
    if not hasattr(os, "fork"):
        raise ForkRefused("this system has no fork")
    with _child_signal_hidden(), contextlib.ExitStack() as cleanup:
        try:
            pid, pipe = _start_child(work, cleanup)
        except OSError as error:
            if error.errno is None:  # A TimeoutError, say, from the program's signal handler.
                raise
            raise ForkRefused(f"fork was refused: {error.strerror}") from None
        succeeded, answer = _read_until_deadline(pipe, pid)
    if not succeeded:
        raise CensusLost(answer)
    result: T = answer
    return result


def _start_child(work: Callable[[], object], cleanup: contextlib.ExitStack) -> tuple[int, int]:
    """Its pid, and the pipe on which it answers. `cleanup` ends it, even after Ctrl-C."""
    parent = os.getpid()
    results: list[int | None] = []
    cleanup.callback(_end_children, results)
    reading, writing = os.pipe()
    cleanup.callback(os.close, reading)
    try:
        _fork_unnoticed(results)
        if os.getpid() != parent:
            _cut_loose(parent, writing)
            _answer(work, writing)
    finally:
        if os.getpid() != parent:
            os._exit(0)
        os.close(writing)
    return next(filter(None, results)), reading


def _fork_unnoticed(results: list[int | None]) -> None:
    """Fork without the program's fork hooks, and without the warning about threads.

    All calls are made from C in one go, so no other thread or signal handler runs while the hooks
    are away. The child's pid is the only true value in `results`.
    """
    hooks = _fork_hook_lists()
    # Not `catch_warnings`, after which warnings that were shown once would be shown again.
    filters: Any = warnings.filters
    hide = [*(each.clear for each in hooks), partial(filters.insert, 0, _NO_DEPRECATION)]
    restore = [partial(each.extend, each[:]) for each in hooks]
    restore.append(partial(filters.remove, _NO_DEPRECATION))
    try:
        results += map(_call, [*hide, os.fork, *restore])
    finally:
        if len(results) == len(hide):
            results += map(_call, restore)


def _end_children(pids: list[int | None]) -> None:
    for pid in filter(None, pids):
        with contextlib.suppress(ChildProcessError, ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def _cut_loose(parent: int, pipe: int) -> None:
    """Leave the child none of the program's signals, finalizers and files, and no way to linger."""
    signal.pthread_sigmask(signal.SIG_SETMASK, signal.valid_signals() - {signal.SIGALRM})
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(_DEADLINE_SECONDS + 5)
    if prctl := _find_prctl():
        prctl(_SIGNAL_AT_PARENTS_DEATH, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != parent:
        os._exit(0)
    gc.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.closerange(0, pipe)
    os.closerange(pipe + 1, 1 << 16)
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "wb") as score:
        score.write(b"1000")  # If memory runs out, this copy goes first.


def _answer(work: Callable[[], object], pipe: int) -> None:
    try:
        answer = pickle.dumps((True, work()))
    except Exception as error:
        answer = pickle.dumps((False, f"{type(error).__name__}: {error}"[:200]))
    view = memoryview(len(answer).to_bytes(8, "little") + answer)
    while view:
        view = view[os.write(pipe, view) :]


def _read_until_deadline(pipe: int, pid: int) -> Any:
    poller = select.poll()
    poller.register(pipe, select.POLLIN)
    # Seconds are counted, not read from the clock, which goes on while a job is suspended.
    data, waited = bytearray(), 0
    while len(data) < 8 or len(data) < 8 + int.from_bytes(data[:8], "little"):
        while not poller.poll(1000):
            waited += 1
            if waited >= _DEADLINE_SECONDS:
                raise CensusOverdue("it took too long")
            if _has_stalled(pid) and not poller.poll(0):
                raise CensusLost("it got stuck")
        chunk = os.read(pipe, 1 << 16)
        if not chunk:
            raise CensusLost("its process died")
        data += chunk
    return pickle.loads(memoryview(data)[8:])


def _has_stalled(pid: int) -> bool:
    """A census never waits for anything, so a sleeping child has met a lock that nobody holds.

    A dead one goes unnoticed on the pipe if another thread's fork has copied that.
    """
    try:
        with open(f"/proc/{pid}/stat", "rb") as status:
            return status.read().rpartition(b")")[2].split()[0] in (b"S", b"Z")
    except (OSError, IndexError):
        return False


@cache
def _find_prctl() -> Any:
    return getattr(ctypes.PyDLL(None), "prctl", None) if sys.platform == "linux" else None


@cache
def _fork_hook_lists() -> list[list[object]]:
    """The interpreter's own lists of `os.register_at_fork` hooks, which a census must not run."""

    def marker() -> None:
        pass

    os.register_at_fork(before=marker, after_in_parent=marker, after_in_child=marker)
    lists = [each for each in gc.get_referrers(marker) if type(each) is list]
    for each in lists:
        each.remove(marker)
    return lists


def prepare() -> None:
    """Done early, while the heap is small and before the program can freeze it."""
    if hasattr(os, "fork"):
        _fork_hook_lists()
        _find_prctl()


@contextlib.contextmanager
def _child_signal_hidden() -> Iterator[None]:
    """The program's SIGCHLD handler must run for its own children only."""
    handler = signal.getsignal(signal.SIGCHLD)
    if not callable(handler) or threading.get_ident() != threading.main_thread().ident:
        yield
        return
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGCHLD, handler)
        with contextlib.suppress(ChildProcessError):
            # macOS has no waitid before Python 3.13. One call too many is better than one lost.
            waitid = getattr(os, "waitid", None)
            if waitid is None or waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                signal.raise_signal(signal.SIGCHLD)
