"""Makes a copy of unleak in which each function of the probe can be made to fail.

The copy holds this file too, so that its frames count as the probe's own.
"""

import ast
import builtins
import os
import shutil
import sys
from pathlib import Path

_PROBE = os.path.dirname(__file__) + os.sep


def functions_in(tree, prefix):
    """Each function's definition, by a name such as `taps._ForwardTap.__get__`."""
    for node in ast.iter_child_nodes(tree):
        is_scope = isinstance(node, (ast.FunctionDef, ast.ClassDef))
        name = f"{prefix}.{node.name}" if is_scope else prefix
        if isinstance(node, ast.FunctionDef):
            yield name, node
        yield from functions_in(node, name)


def modules_of_probe(package):
    paths = sorted(Path(package, "_probe").rglob("*.py"))
    return [path for path in paths if path.parent.name != "boot"]


def copy_with_injector(package, folder, entries):
    copy = Path(folder, "unleak")
    shutil.copytree(package, copy, ignore=shutil.ignore_patterns("__pycache__"))
    for path in modules_of_probe(copy):
        tree = ast.parse(path.read_bytes())
        for name, function in functions_in(tree, path.stem):
            call = f"_on_entering({name!r}, {name in entries})"
            function.body.insert(0, ast.parse(call).body[0])
        path.write_text(ast.unparse(tree), encoding="utf-8")
    shutil.copy(__file__, copy / "_probe" / "injector.py")
    return copy


# The rest runs in the watched process.

_names = {}
_seen = set()


def log_calls():
    """Write `ENTRY FUNCTION DEPTH` to the file `calls`, once for each."""

    def log(name, is_entry):
        stack = _stack(name, is_entry)
        # A census has a process of its own, which a fault cannot leave.
        if name == "isolation._cut_loose":
            builtins._on_entering = lambda *_: None
        elif stack and (call := f"{stack[0]} {name} {len(stack) - 1}") not in _seen:
            _seen.add(call)
            _append("calls", call)

    builtins._on_entering = log


def fail_once(entry, function, error):
    """Raise `error` when `function` is first called under `entry`, and make the file `fired`."""

    def fail(name, is_entry):
        stack = _stack(name, is_entry) if is_entry or name in (entry, function) else []
        if name == function and stack[:1] == [entry]:
            if not os.path.exists("fired"):
                _append("fired", name)
                raise error

    builtins._on_entering = fail


def _stack(name, is_entry):
    """The probe's running functions, from the nearest entry point on. None while it is imported."""
    frame, stack = sys._getframe(2), []
    _names[id(frame.f_code)] = name, is_entry
    while frame is not None:
        if frame.f_code.co_filename.startswith(_PROBE) and frame.f_code.co_name == "<module>":
            return []
        if id(frame.f_code) in _names:
            name, is_entry = _names[id(frame.f_code)]
            stack.insert(0, name)
            if is_entry:
                break
        frame = frame.f_back
    return stack


def _append(name, line):
    descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.write(descriptor, f"{line}\n".encode())
    os.close(descriptor)
