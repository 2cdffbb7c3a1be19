"""Loaded by every pytest run in the environment, so it only declares the marker and the flag."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("unleak").addoption(
        "--unleak-leftovers",
        action="store_true",
        help="list the tests that leave tensors behind, and what holds them",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "unleak(peak=None, calls=20, warmup=3): fail if the test leaks when it is repeated, "
        "or if its tensors take more than `peak`, such as '64 MiB', at once",
    )
    if config.getoption("unleak_leftovers"):
        from .leftovers import Leftovers

        config.pluginmanager.register(Leftovers(), "unleak-leftovers")


def pytest_collection_finish(session: pytest.Session) -> None:
    plugins = session.config.pluginmanager
    if any(item.get_closest_marker("unleak") for item in session.items):
        from . import marker

        if not plugins.is_registered(marker):
            plugins.register(marker, "unleak-marker")
