"""Put on PYTHONPATH by `unleak fix`, behind the probe's file of the same name."""

import importlib.util
import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))
_OLDEST_PYTHON = (3, 10)


def _start() -> None:
    # By path, since the program's Python may not have unleak installed.
    path = os.path.abspath(os.path.join(_HERE, "..", "..", "..", "__init__.py"))
    spec = importlib.util.spec_from_file_location("unleak", path)
    if spec and spec.loader and "unleak" not in sys.modules:
        spec.loader.exec_module(
            sys.modules.setdefault("unleak", importlib.util.module_from_spec(spec))
        )
    importlib.import_module("unleak._repair.harness.start").start()


if __name__ == "sitecustomize":
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _HERE]
    if sys.version_info >= _OLDEST_PYTHON:
        _start()
    # Now the user's own, which this file shadows. If there is none, `site` ignores the error.
    del sys.modules["sitecustomize"]
    __import__("sitecustomize")
