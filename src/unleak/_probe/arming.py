"""Starts the probe in a process that `unleak run` launched, and again in each forked child."""

from __future__ import annotations

import atexit
import contextlib
import os
import platform
import signal
import sys
import time
from types import FrameType

import torch

from .._record import control
from .._record.events import Process, Role
from .._record.holder_events import Census
from .._record.writer import SUFFIX, RecordWriter
from . import devices, endings, internals, scout
from .frames import reraise_without_probe
from .session import Session

_MOST_WAITING = 2000


class _ProcessFile:
    """A forked child's file is made only once the child has something to say.

    A loader starts new workers on every epoch, and most have nothing.
    """

    def __init__(self, folder: str, *, at_once: bool) -> None:
        name = f"{platform.node() or 'host'}-{os.getpid()}-{time.time_ns():x}{SUFFIX}"
        self._path = os.path.join(folder, name.replace(os.sep, "_"))
        self._writer = RecordWriter(self._path) if at_once else None
        self._waiting: list[object] = []

    def write(self, event: object) -> None:
        if self._writer is not None:
            self._writer.write(event)
            return
        self._waiting.append(event)
        takes_steps = isinstance(event, Role) and (event.worker is None or _state.forks < 16)
        if takes_steps or isinstance(event, Census) or len(self._waiting) > _MOST_WAITING:
            self._writer = RecordWriter(self._path)
            while self._waiting:
                self._writer.write(self._waiting.pop(0))


class _State:
    settings: control.Settings
    session: Session
    takes_requests = False
    answered: str | None = None
    forks = 0


_state = _State()


def arm() -> None:
    text = os.environ.get(control.SETTINGS_VARIABLE)
    if not text:
        return
    _state.settings = control.Settings.from_text(text)
    earlier = control.read_request(_state.settings.folder)
    _state.answered = earlier.token if earlier else None
    _state.takes_requests = _listen_for_requests()
    try:
        _start(at_once=True)
    except OSError as error:
        raise RuntimeError(f"cannot write the record: {error.strerror}") from None
    atexit.register(_finish)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_parent=_count_fork, after_in_child=_restart_in_child)
    _finish_with_multiprocessing()
    scout.start_if_needed()


def _start(*, at_once: bool) -> None:
    file = _ProcessFile(_state.settings.folder, at_once=at_once)
    _state.session = session = Session(file.write, _state.settings)
    process = Process(
        os.getpid(), os.getppid(), platform.node(), time.time(), platform.python_version(), ""
    )
    process.torch, process.takes_requests = str(torch.__version__), _state.takes_requests
    session.journal.write(process)
    session.start()


def _count_fork() -> None:
    _state.forks += 1


def _restart_in_child() -> None:
    with contextlib.suppress(Exception):
        _state.session.switch_off()
        _start(at_once=False)


def _finish_with_multiprocessing() -> None:
    """Its children leave through `os._exit`, which skips `atexit`."""
    import multiprocessing.util

    def register(_: object = None) -> None:
        multiprocessing.util.Finalize(None, _finish_child, exitpriority=100)

    register()
    multiprocessing.util.register_after_fork(_state, register)


def _finish_child() -> None:
    import multiprocessing

    if multiprocessing.parent_process() is not None:
        _state.session.finish(sys.exc_info()[1])


def _finish() -> None:
    with contextlib.suppress(KeyboardInterrupt):
        _state.session.finish(getattr(sys, "last_value", None))


def _listen_for_requests() -> bool:
    number = control.REQUEST_SIGNAL
    if number is None or signal.getsignal(number) != signal.SIG_DFL:
        return False
    try:
        signal.signal(number, _on_request)
    except ValueError:  # torch was imported in another thread.
        return False
    signal.siginterrupt(number, False)
    return True


def _on_request(number: int, frame: FrameType | None) -> None:
    try:
        _state.session.when_free(_answer, frame)
    except BaseException as error:
        reraise_without_probe(error)
        raise


internals.hide_from_compiler(_on_request)


def _answer(frame: FrameType | None) -> None:
    session = _state.session
    request = control.read_request(_state.settings.folder)
    if request is None or request.token == _state.answered:
        session.check_devices(frame, devices.read_all())
        return
    _state.answered = request.token
    if request.action == "limit":
        session.stop("limit", frame)
    inventory = endings.take_inventory(session.investigation, "asked", frame, [])
    inventory.token = request.token
    session.journal.write(inventory)
