"""Makes Linux look like Windows or macOS to unleak's own modules, and to no others.

torch, psutil and the program keep the real system. DISGUISE names the one to imitate. The two
native calls are stand-ins, written from their makers' descriptions.
"""

import builtins
import ctypes
import errno
import io
import os
import struct
import sys
from types import SimpleNamespace

SYSTEM = os.environ["DISGUISE"]
WINDOWS = SYSTEM == "win32"

LINUX_ONLY = {
    "os": "sched_getaffinity waitid pidfd_open pipe2 memfd_create posix_fallocate fdatasync O_PATH",
    "select": "epoll",
    "signal": "pidfd_send_signal sigtimedwait sigwaitinfo SIGRTMIN SIGPWR",
}
POSIX_ONLY = {
    "os": """fork forkpty register_at_fork getuid geteuid getgid getpgid getpgrp setpgid setsid
        getsid killpg chown fchown fchmod sysconf statvfs fstatvfs uname nice wait wait3 wait4
        pread pwrite mkfifo set_blocking get_blocking getloadavg posix_spawn O_NONBLOCK O_CLOEXEC
        O_NOFOLLOW O_DIRECTORY O_NOCTTY WNOHANG WEXITED WNOWAIT P_ALL WIFSIGNALED""",
    "select": "poll POLLIN",
    "signal": """SIGKILL SIGHUP SIGQUIT SIGCHLD SIGURG SIGUSR1 SIGUSR2 SIGALRM SIGPIPE SIGSTOP
        SIGCONT SIGTSTP SIGXFSZ SIGBUS SIG_BLOCK SIG_UNBLOCK SIG_SETMASK alarm setitimer pause
        pthread_sigmask pthread_kill siginterrupt sigpending sigwait""",
}
POSIX_MODULES = {"resource", "fcntl", "pwd", "grp", "termios", "tty", "pty", "posix"}


def _resident():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def _peak():
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def _answer(address, room, layout, *values):
    data = struct.pack(layout, *values)
    if room < len(data):
        return 0
    ctypes.memmove(address, data, len(data))
    return len(data)


@ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint32)
def _get_process_memory_info(process, address, room):
    is_known = process == ctypes.c_void_p(-1).value
    return is_known and _answer(address, room, "2I8N", 72, 0, _peak(), _resident(), *[0] * 6)


@ctypes.PYFUNCTYPE(*[ctypes.c_int] * 3, ctypes.c_uint64, ctypes.c_void_p, ctypes.c_int)
def _proc_pidinfo(pid, flavor, _, address, room):
    is_known = (pid, flavor) == (os.getpid(), 4)
    return is_known and _answer(address, room, "6Q12i", 1 << 40, _resident(), *[0] * 16)


def _library(name):
    if WINDOWS and name != "kernel32":
        raise TypeError("no such library")
    functions = (
        {"K32GetProcessMemoryInfo": _get_process_memory_info}
        if WINDOWS
        else {"proc_pidinfo": _proc_pidinfo}
    )
    return SimpleNamespace(**functions)


def _getrusage(who):
    return SimpleNamespace(ru_maxrss=_peak())  # macOS counts in bytes.


class _WithoutProc:
    """An object, since a function stored on a class would be bound where a builtin is not."""

    def __init__(self, function):
        self._function = function

    def __call__(self, *args, **kwargs):
        if args and str(args[0]).startswith(("/proc/", "/sys/")):
            frame = sys._getframe(1)
            while frame.f_back and frame.f_globals.get("__name__", "").startswith("pathlib"):
                frame = frame.f_back
            if _is_unleak(frame.f_globals):
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(args[0]))
        return self._function(*args, **kwargs)


def _is_unleak(variables):
    return (variables or {}).get("__name__", "").startswith("unleak.")


class _Disguised:
    """A module, less the names that the other system lacks."""

    def __init__(self, module):
        tables = (LINUX_ONLY, POSIX_ONLY) if WINDOWS else (LINUX_ONLY,)
        lacking = {name for table in tables for name in table.get(module.__name__, "").split()}
        object.__setattr__(self, "_state", (module, lacking, REPLACED.get(module.__name__, {})))

    def __getattribute__(self, name):
        module, lacking, replaced = object.__getattribute__(self, "_state")
        if name in lacking:
            raise AttributeError(f"{module.__name__}.{name} does not exist on {SYSTEM}")
        return replaced[name] if name in replaced else getattr(module, name)

    def __setattr__(self, name, value):
        setattr(object.__getattribute__(self, "_state")[0], name, value)


REPLACED = {
    "sys": {"platform": SYSTEM},
    "ctypes": {"PyDLL": _library, "CDLL": _library},
    "resource": {"getrusage": _getrusage},
    "os": {
        "name": "nt" if WINDOWS else "posix",
        **{name: _WithoutProc(getattr(os, name)) for name in ("open", "stat", "listdir")},
    },
}
_import = builtins.__import__


def _import_in_disguise(name, globals=None, locals=None, fromlist=(), level=0):
    module = _import(name, globals, locals, fromlist, level)
    if level or not _is_unleak(globals):
        return module
    if WINDOWS and name in POSIX_MODULES:
        raise ModuleNotFoundError(f"No module named {name!r}")
    return _Disguised(module) if name in {*REPLACED, *POSIX_ONLY} else module


builtins.__import__ = _import_in_disguise
builtins.open = io.open = _WithoutProc(io.open)
