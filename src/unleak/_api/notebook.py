"""`%load_ext unleak`, which adds `%%unleak`, `%unleak holders` and `%unleak release`."""

from __future__ import annotations

import ast
import gc
import sys
from typing import Any

from .._record.errors import UnleakError
from .inspecting import holders
from .requirements import require_torch
from .watching import watch

_USAGE = "write `%unleak holders`, `%unleak release`, or `%%unleak` alone on a cell's first line"


def load_ipython_extension(shell: Any) -> None:
    from IPython.core.error import UsageError
    from IPython.core.magic import no_var_expand

    @no_var_expand
    def unleak(line: str, cell: str | None = None) -> object:
        """Find what holds PyTorch's memory.

        %%unleak         Run the cell, and say whether it leaks, where, and how to cure that.
        %unleak holders  List what holds the most memory now.
        %unleak release  Let go of what IPython keeps: Out, _, and the last error's traceback.
        """
        __tracebackhide__ = True
        words = line.partition("#")[0].split()
        try:
            if cell is not None and not words:
                return _run_watched(shell, cell)
            if cell is None and words == ["holders"]:
                _display(holders())
                return None
            if cell is None and words == ["release"]:
                _release(shell)
                return None
        except UnleakError as error:
            raise UsageError(str(error)) from None
        raise UsageError(_USAGE)

    shell.register_magic_function(unleak, "line_cell", "unleak")


def _run_watched(shell: Any, cell: str) -> object:
    """Returns the value of a last expression, and lets an error out, as a plain cell does."""
    __tracebackhide__ = True
    statements, last = _compiled(shell, cell)
    require_torch()
    watched = watch()
    try:
        with watched:
            exec(statements, shell.user_global_ns, shell.user_ns)
            value = eval(last, shell.user_global_ns, shell.user_ns)
    except BaseException:
        if watched.report.steps or watched.report.findings:
            _display(watched.report)
        raise
    _display(watched.report)
    return value


def _compiled(shell: Any, cell: str) -> tuple[Any, Any]:
    __tracebackhide__ = True
    # A line in place of the magic's own, so that the numbers are those that the user sees.
    blank_lines = cell[: len(cell) - len(cell.lstrip())].count("\n")
    source = "# %%unleak\n" + "\n" * blank_lines + shell.transform_cell(cell)
    name = shell.compile.cache(source, _cell_number(shell))
    tree = shell.transform_ast(shell.compile.ast_parse(source, name))
    last = ast.parse("None", mode="eval")
    if tree.body and isinstance(tree.body[-1], ast.Expr):
        last = ast.Expression(tree.body.pop().value)
    return shell.compile(tree, name, "exec"), shell.compile(last, name, "eval")


def _cell_number(shell: Any) -> int:
    """Newer versions have counted on already while a cell runs, but its result knows."""
    running = shell.displayhook.exec_result
    return int(getattr(running, "execution_count", None) or shell.execution_count)


def _release(shell: Any) -> None:
    """`%reset out` is not enough: IPython keeps hidden copies of the last three values."""
    variables, hidden = shell.user_ns, shell.user_ns_hidden
    last = ("_", "__", "___")
    own = {n: variables[n] for n in last if n in variables and variables[n] is not hidden.get(n)}
    if shell.displayhook.do_full_cache:
        shell.displayhook.flush()
    shell.push(dict.fromkeys(last, ""), interactive=False)
    variables.update(own)
    for name in ("last_type", "last_value", "last_traceback", "last_exc"):
        vars(sys).pop(name, None)
    shell.InteractiveTB.tb = shell.last_execution_result = None
    gc.collect()
    print("Released the values that cells have shown, the last error, and garbage.")


def _display(result: object) -> None:
    """Not returned, or it would take the place of what the user has in `_`."""
    from IPython.display import display

    display(result)  # type: ignore[no-untyped-call]
