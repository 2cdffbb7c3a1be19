"""Sees that a signal meant for the job reaches the program exactly once.

Kubernetes signals the supervisor alone, a terminal signals the process group, and Slurm signals
every process. A receiver cannot tell these apart, so a tiny witness process stands beside the
program: what the witness got, the program got too. Anything else is passed on.
"""

from __future__ import annotations

import contextlib
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import FrameType
from typing import NoReturn


def _numbers(*names: str) -> list[int]:
    return [getattr(signal, name) for name in names if hasattr(signal, name)]


_ENDING = _numbers("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")
_RELAYED = _ENDING + _numbers("SIGUSR1", "SIGUSR2")
# Whoever signals processes one by one gets this long to reach the witness.
_GRACE_SECONDS = 0.25
_PATIENCE_SECONDS = 2.0
# Writes the number of each signal it gets, echoes zeros, and exits when the supervisor does.
_WITNESS = """\
import _signal as s, os
for n in {numbers}: s.signal(n, lambda *_: None)
os.set_blocking(1, False); s.set_wakeup_fd(1); s.pthread_sigmask(s.SIG_UNBLOCK, {numbers})
while os.read(0, 1): os.write(1, bytes(1))"""


class Relay:
    """Waits for the program. This plain one serves where signals cannot be handled."""

    def follow(self, child: subprocess.Popen[bytes], argv: Sequence[str]) -> None:
        self._child = child

    def wait(self, seconds: float) -> None:
        """Returns after `seconds` at most, and at once when the program ends."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(seconds)


@contextlib.contextmanager
def relaying() -> Iterator[Relay]:
    """Enter before starting the program. A signal to end is raised again here on leaving."""
    if os.name != "posix" or threading.current_thread() is not threading.main_thread():
        yield Relay()
        return
    with contextlib.ExitStack() as cleanup:
        relay = _WitnessedRelay(cleanup)
        yield relay
    if relay.ending_signal:
        signal.raise_signal(relay.ending_signal)


@contextlib.contextmanager
def patience() -> Iterator[None]:
    """Lets the report finish after a signal, unless the sender insists a while later."""
    first = None

    def handle(number: int, frame: FrameType | None) -> None:
        nonlocal first
        if number in _ENDING:
            first = first or time.monotonic()
            if time.monotonic() - first > _PATIENCE_SECONDS:
                die_of(number)

    with _handling(_not_ignored(), handle):
        yield


def die_of(number: int) -> NoReturn:
    """End as the program did, so that a shell loop or a scheduler sees no difference."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError, RuntimeError):
            stream.flush()
    if os.name == "posix":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Ours would overwrite the program's.
        if number != signal.SIGKILL:
            signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)
    os._exit(128 + number)  # A container's first process cannot kill itself.


class _WitnessedRelay(Relay):
    def __init__(self, cleanup: contextlib.ExitStack) -> None:
        self.ending_signal: int | None = None
        self._cleanup = cleanup
        self._numbers = _not_ignored()
        self._received: dict[int, float] = {}
        self._witness: _Witness | None = None
        self._wakeups, sender = os.pipe()
        for descriptor in (self._wakeups, sender):
            os.set_blocking(descriptor, False)
            cleanup.callback(os.close, descriptor)
        cleanup.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(sender))
        cleanup.enter_context(_handling([*self._numbers, signal.SIGCHLD], self._note))

    def follow(self, child: subprocess.Popen[bytes], argv: Sequence[str]) -> None:
        super().follow(child, argv)
        with contextlib.suppress(OSError):  # With no witness, every signal is passed on.
            self._witness = self._cleanup.enter_context(_Witness(self._numbers, argv))

    def wait(self, seconds: float) -> None:
        due = [at + _GRACE_SECONDS - time.monotonic() for at in list(self._received.values())]
        witnessed = [self._witness.reports] if self._witness and self._witness.alive else []
        ready = _readable([self._wakeups, *witnessed], min([seconds, *due]))
        if self._wakeups in ready:
            os.read(self._wakeups, 4096)
        if self._witness and self._witness.reports in ready:
            self._witness.listen()
        for number, at in list(self._received.items()):
            if time.monotonic() >= at + _GRACE_SECONDS:
                del self._received[number]
                if not self._program_has(number, since=at - _GRACE_SECONDS):
                    with contextlib.suppress(OSError):
                        self._child.send_signal(number)

    def _note(self, number: int, frame: FrameType | None) -> None:
        if number != signal.SIGCHLD:
            self._received.setdefault(number, time.monotonic())
        if number in _ENDING:
            self.ending_signal = number

    def _program_has(self, number: int, since: float) -> bool:
        try:
            # The witness cannot speak for a program that has left our process group.
            beside_us = os.getpgid(self._child.pid) == os.getpgrp()
        except OSError:
            return False
        return beside_us and self._witness is not None and self._witness.got(number, since)


class _Witness:
    def __init__(self, numbers: list[int], argv: Sequence[str]) -> None:
        # Blocked until its handlers stand. Its command line ends in the program's, so that
        # `pkill -f` picks both or neither.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
        try:
            source = _WITNESS.format(numbers=[int(number) for number in numbers])
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", source, *argv],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                bufsize=0,
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        assert self._process.stdin and self._process.stdout
        self._questions = self._process.stdin.fileno()
        self.reports = self._process.stdout.fileno()
        self.alive = True
        self._seen: dict[int, float] = {}

    def __enter__(self) -> _Witness:
        return self

    def __exit__(self, *_: object) -> None:
        with self._process:
            self._process.kill()

    def listen(self) -> bytes:
        numbers = os.read(self.reports, 4096)
        self.alive = bool(numbers)
        self._seen.update(dict.fromkeys(numbers, time.monotonic()))
        return numbers

    def got(self, number: int, since: float) -> bool:
        # On a busy machine it may not have run yet. Its echo follows all it has to report.
        with contextlib.suppress(OSError):
            os.write(self._questions, bytes(1))
            while self.alive and _readable([self.reports], 2.0) and 0 not in self.listen():
                pass
        return self._seen.pop(number, since - 1) >= since


def _not_ignored() -> list[int]:
    """What `nohup` or a shell has set to be ignored must stay so for the program."""
    return [number for number in _RELAYED if signal.getsignal(number) != signal.SIG_IGN]


@contextlib.contextmanager
def _handling(
    numbers: Iterable[int], handler: Callable[[int, FrameType | None], None]
) -> Iterator[None]:
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, signal.SIG_DFL if previous is None else previous)


def _readable(descriptors: list[int], seconds: float) -> list[int]:
    poll = select.poll()
    for descriptor in descriptors:
        poll.register(descriptor, select.POLLIN)
    return [descriptor for descriptor, _ in poll.poll(max(seconds, 0) * 1000)]
