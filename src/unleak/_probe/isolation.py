"""Runs a census in a forked child, where it can neither harm nor be seen by the program.

Walking a graph from Python leaves a wrapper on each node, and freeing a long chain of those
overflows the stack. In a child the wrappers, and all else that a census allocates, die with it.
"""

from __future__ import annotations

import contextlib
import gc
import os
import pickle
import select
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")
_DEADLINE_SECONDS = 45


class ForkRefused(Exception):
    """The system has no fork, or would not allow one now."""


class CensusLost(Exception):
    """The child crashed, hung or failed."""


def in_child(work: Callable[[], T]) -> T:
    if not hasattr(os, "fork"):
        raise ForkRefused("this system has no fork")
    with _child_signal_hidden():
        pid, pipe = _fork(work)
        try:
            answer = _read_until_deadline(pipe, pid)
        finally:
            os.close(pipe)
            with contextlib.suppress(ChildProcessError, ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
    result: T = answer[1]
    if not answer[0]:
        raise CensusLost(answer[1])
    return result


def _fork(work: Callable[[], object]) -> tuple[int, int]:
    try:
        reading, writing = os.pipe()
    except OSError as error:
        raise ForkRefused(error.strerror) from None
    hooks = [(each, each[:]) for each in _fork_hook_lists()]
    pid = -1
    try:
        for each, _ in hooks:
            each.clear()
        with _no_thread_warning():
            pid = os.fork()
            if pid == 0:
                _be_the_child(work, writing)
    except OSError as error:
        os.close(reading)
        raise ForkRefused(error.strerror) from None
    finally:
        if pid == 0:
            os._exit(0)
        for each, registered in hooks:
            each[:0] = registered
        os.close(writing)
    return pid, reading


def _be_the_child(work: Callable[[], object], pipe: int) -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, signal.valid_signals() - {signal.SIGALRM})
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(_DEADLINE_SECONDS + 5)  # In case the parent is killed and cannot end it.
    gc.disable()
    os.closerange(0, pipe)
    os.closerange(pipe + 1, 1 << 16)
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")  # If memory runs out, this copy goes first.
    try:
        answer = pickle.dumps((True, work()))
    except Exception as error:
        answer = pickle.dumps((False, f"{type(error).__name__}: {error}"))
    view = memoryview(len(answer).to_bytes(8, "little") + answer)
    while view:
        view = view[os.write(pipe, view) :]


def _is_blocked(pid: int) -> bool:
    """A census never waits for anything, so a sleeping child has met a lock that nobody holds."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as status:
            return status.read().rpartition(b")")[2].split()[0] == b"S"
    except (OSError, IndexError):
        return False


def _read_until_deadline(pipe: int, pid: int) -> Any:
    deadline = time.monotonic() + _DEADLINE_SECONDS
    poller = select.poll()
    poller.register(pipe, select.POLLIN)
    data = bytearray()
    while len(data) < 8 or len(data) < 8 + int.from_bytes(data[:8], "little"):
        while not poller.poll(1000):
            if time.monotonic() > deadline or (_is_blocked(pid) and not poller.poll(0)):
                raise CensusLost("it took too long")
        chunk = os.read(pipe, 1 << 16)
        if not chunk:
            raise CensusLost("its process died")
        data += chunk
    return pickle.loads(memoryview(data)[8:])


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


@contextlib.contextmanager
def _no_thread_warning() -> Iterator[None]:
    # Not `catch_warnings`, after which warnings that were shown once would be shown again.
    filters: Any = warnings.filters
    ignore = ("ignore", None, DeprecationWarning, None, 0)
    filters.insert(0, ignore)
    try:
        yield
    finally:
        filters.remove(ignore)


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
        with contextlib.suppress(ChildProcessError, AttributeError):
            if os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                signal.raise_signal(signal.SIGCHLD)
