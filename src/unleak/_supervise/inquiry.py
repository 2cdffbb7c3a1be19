"""Asks after a job that this process did not start: is it running, and what does it hold?"""

from __future__ import annotations

import os
import time

from .._record.control import REQUEST_SIGNAL, Request, post_request
from .._record.errors import UnleakError
from .._record.folders import HEARTBEAT_SECONDS, last_sign_of_life
from .._record.holder_events import Inventory
from .._record.lookup import Part
from .._record.reader import Log
from .processes import find, is_alive, is_here, live_writers, nudge

_ANSWER_SECONDS = 30.0


def is_running(part: Part) -> bool:
    job = part.job
    if job is None or part.end:
        return False
    if not is_here(job):
        return time.time() - last_sign_of_life(part.folder) < 6 * HEARTBEAT_SECONDS
    return bool(find(job, job) or live_writers(part.run.processes, job))


def ask_for_holders(parts: list[Part]) -> int:
    """Adds each local process's answer to its log. Returns how many gave none in time."""
    request = Request("holders", os.urandom(8).hex())
    running = [(part, part.job) for part in parts if part.job and is_running(part)]
    if not running:
        raise UnleakError("the job is no longer running: leave out --now to see its report")
    if not any(is_here(job) for _, job in running):
        raise UnleakError(f"the job runs on {running[0][1].host}: use --now on that machine")
    if REQUEST_SIGNAL is None:
        raise UnleakError("--now needs a signal that Windows lacks: leave it out")
    asked = {}
    for part, job in running:
        if found := live_writers(part.run.processes, job, taking_requests=True):
            try:
                post_request(str(part.folder), request)
            except OSError as error:
                raise UnleakError(f"cannot write in {part.folder}: {error.strerror}") from None
            asked.update(found)
    if not asked:
        raise UnleakError("no process of the job can answer: it may not have imported torch yet")
    nudge(asked.values())

    def answered(log: Log) -> bool:
        return any(answer.token == request.token for answer in log.all(Inventory))

    deadline = time.monotonic() + _ANSWER_SECONDS
    while time.monotonic() < deadline:
        alive = [log for log, process in asked.items() if is_alive(process)]
        for part, _ in running:
            part.run = part.reader.read()
        if all(map(answered, alive)):
            break
        time.sleep(0.05)
    silent = sum(not answered(log) for log in asked)
    if silent == len(asked):
        raise UnleakError("the job did not answer: it is stopped, ending, or in one long operation")
    return silent
