"""What the workloads share: their command line, and a loop that measures itself.

python WORKLOAD.py ROUNDS [healthy | leaking] [SIZE]
"""

import json
import os
import resource
import sys
import time

import torch

ROUNDS = int(sys.argv[1])
LEAKS = "leaking" in sys.argv
SIZE = int(sys.argv[3]) if len(sys.argv) > 3 else 1
_TURNS_IN_A_TENTH = 20
_PIPES = [int(each) for each in os.environ.get("WORKLOAD_PIPES", "").split()]

torch.set_num_threads(1)
torch.manual_seed(0)


def rounds():
    """Counts the rounds, and notes time and memory at each tenth of them."""
    marks, done, turns = [], 0, 10 * _TURNS_IN_A_TENTH
    for turn in range(1, turns + 1):
        keep_in_step()
        yield from range(done, done := ROUNDS * turn // turns)
        if turn % _TURNS_IN_A_TENTH == 0:
            marks.append({"rounds": done, "cpu": _cpu(), "resident": _resident()})
    _save(marks=marks)


def keep_in_step():
    """Waits until the other run of a pair has come as far."""
    if _PIPES:
        os.write(_PIPES[1], b".")
        os.read(_PIPES[0], 1)


def timed_rounds():
    """Counts the rounds, and notes how long each took on the wall clock."""
    seconds = []
    for number in range(ROUNDS):
        started = time.perf_counter()
        yield number
        seconds.append(time.perf_counter() - started)
    _save(seconds=seconds)


def _cpu():
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def _resident():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * resource.getpagesize()


def _save(**notes):
    notes["resident_peak"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    if path := os.environ.get("WORKLOAD_NOTES"):
        with open(own := f"{path}.{os.getpid()}", "w") as file:
            json.dump(notes, file)
        os.replace(own, path)  # Several ranks may write at once.
