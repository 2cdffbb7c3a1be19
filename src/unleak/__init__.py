"""Find what holds your PyTorch job's memory, and the line to change.

Each name is loaded on first use, and torch only when one of them is called.

PYTEST_DONT_REWRITE: pytest would otherwise warn when unleak was imported before it started.
"""

from ._version import __version__

TYPE_CHECKING = False  # Importing `typing` for this would take longer than all the rest.
if TYPE_CHECKING:
    from ._api.guard import LeakError, assert_no_leak
    from ._api.inspecting import holders, why
    from ._api.notebook import load_ipython_extension as load_ipython_extension
    from ._api.results import Finding, Report
    from ._api.stepping import step
    from ._api.watching import watch
    from ._record.errors import UnleakError
else:
    _HOMES = {
        "Finding": "._api.results",
        "LeakError": "._api.guard",
        "Report": "._api.results",
        "UnleakError": "._record.errors",
        "assert_no_leak": "._api.guard",
        "holders": "._api.inspecting",
        "load_ipython_extension": "._api.notebook",
        "step": "._api.stepping",
        "watch": "._api.watching",
        "why": "._api.inspecting",
    }

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        import importlib

        value = globals()[name] = getattr(importlib.import_module(_HOMES[name], __name__), name)
        return value

    def __dir__():
        return sorted({*__all__, *(name for name in globals() if name.startswith("__"))})


del TYPE_CHECKING

__all__ = [
    "Finding",
    "LeakError",
    "Report",
    "UnleakError",
    "__version__",
    "assert_no_leak",
    "holders",
    "step",
    "watch",
    "why",
]
