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

torch.set_num_threads(1)
torch.manual_seed(0)


def rounds():
    """Counts the rounds, and notes time and memory at each tenth of them."""
    marks = []
    for tenth in range(10):
        yield from range(ROUNDS * tenth // 10, ROUNDS * (tenth + 1) // 10)
        marks.append({"rounds": ROUNDS * (tenth + 1) // 10, "cpu": _cpu(), "resident": _resident()})
    _save(marks=marks)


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
        with open(path, "w") as file:
            json.dump(notes, file)
