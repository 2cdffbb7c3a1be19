"""`--unleak-leftovers`. Each answer travels on the test's report, and so crosses xdist too."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Generator
from typing import Any

import pytest

from ..._present.messages import printable
from ..._record.errors import UnleakError
from ..._report.words import size

_ATTRIBUTE = "unleak_leftovers"
_MOST_HOLDERS = 5


class Leftovers:
    def __init__(self) -> None:
        self._known: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._is_up_to_date = False
        self._has_passed = False
        self._shared_fixtures: dict[str, object] = {}
        self._found: dict[str, list[tuple[str, int]]] = {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        if not self._is_up_to_date:
            self._known.update(_storages_now())
        self._is_up_to_date, self._has_passed = False, True

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, object, object]:
        """What a fixture of a wider scope makes is meant to outlive the test that first uses it."""
        if fixturedef.scope == "function":
            return (yield)
        value = self._shared_fixtures[fixturedef.argname] = yield
        self._known.update(_storages_now())
        return value

    def pytest_fixture_post_finalizer(self, fixturedef: Any) -> None:
        if fixturedef.scope != "function":
            self._shared_fixtures.pop(fixturedef.argname, None)

    # Outermost, so that other plugins have finished with the test's fixtures.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        # pytest itself keeps the variables of a test that has failed.
        self._has_passed &= report.passed
        if report.when == "teardown" and self._has_passed and "torch" in sys.modules:
            if getattr(item, "funcargs", None):
                item.funcargs = {}  # type: ignore[attr-defined]  # As pytest is about to.
            setattr(report, _ATTRIBUTE, self._look(item))
            self._is_up_to_date = True
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if found := getattr(report, _ATTRIBUTE, None):
            self._found[report.nodeid] = found

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        write = terminalreporter.write_line
        terminalreporter.section("tensors left behind")
        totals = {test: sum(count for _, count in found) for test, found in self._found.items()}
        for test in sorted(totals, key=lambda test: (-totals[test], test)):
            write(f"{printable(test)} left {size(totals[test])}", bold=True)
            for holder, count in self._found[test][:_MOST_HOLDERS]:
                write(f"  {size(count):>10}  {printable(holder)}")
            if rest := self._found[test][_MOST_HOLDERS:]:
                write(f"  {size(sum(count for _, count in rest)):>10}  in {len(rest)} more")
        if not totals:
            write("No test that passed left a tensor behind.")

    def _look(self, item: pytest.Item) -> list[tuple[str, int]]:
        from ..engine import new_tensors

        # pytest keeps the instance of a test's class to the end of the session.
        variables = {**self._shared_fixtures, "self": vars(item).get("_instance")}
        try:
            return [(h.holder, h.bytes) for h in new_tensors.holders_since(self._known, variables)]
        except UnleakError as error:
            self._known.update(_storages_now())
            return [(f"unknown: {error}", 0)]


def _storages_now() -> Any:
    if "torch" not in sys.modules:
        return {}
    from ..engine import new_tensors

    return new_tensors.storages_now()
