"""Caps on memory and time for a reader that is given generated input, and how many inputs."""

import contextlib
import gc
import os
import resource
import signal

import psutil

MOST_BYTES = 512 << 20
MOST_CPU_SECONDS = 20


class OverTime(BaseException):
    """Not an Exception, so that the reader cannot take it for bad input."""


def seeds(quick):
    """UNLEAK_FUZZ=30 makes a run thirty times as long."""
    return range(quick * int(os.environ.get("UNLEAK_FUZZ", 1)))


@contextlib.contextmanager
def capped():
    """Beyond the caps, the code inside meets MemoryError or OverTime."""

    def ring(*_):
        raise OverTime

    limits, collects = resource.getrlimit(resource.RLIMIT_AS), gc.isenabled()
    handler = signal.signal(signal.SIGPROF, ring)
    in_use = psutil.Process().memory_info().vms
    resource.setrlimit(resource.RLIMIT_AS, (in_use + MOST_BYTES, limits[1]))
    signal.setitimer(signal.ITIMER_PROF, MOST_CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)
        resource.setrlimit(resource.RLIMIT_AS, limits)
        if collects:
            gc.enable()
