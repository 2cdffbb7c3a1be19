"""`@pytest.mark.unleak`."""

from __future__ import annotations

import logging
from collections.abc import Generator
from dataclasses import dataclass

import pytest

from ..._record.errors import UnleakError
from ..._report.model import Peak
from ..._report.words import plural, size
from ..._supervise.size import parse_size
from .. import guard
from ..requirements import require_count, require_torch


@dataclass
class _Terms:
    peak: int | None
    calls: int
    warmup: int

    @classmethod
    def of(cls, mark: pytest.Mark) -> _Terms:
        unknown = [*map(repr, mark.args), *(mark.kwargs.keys() - {"peak", "calls", "warmup"})]
        if unknown:
            raise UnleakError(f"{unknown[0]} is not an option: it takes peak=, calls= and warmup=")
        peak, calls = mark.kwargs.get("peak"), mark.kwargs.get("calls", guard.CALLS)
        warmup = mark.kwargs.get("warmup", guard.WARMUP)
        if peak is not None and (peak := parse_size(str(peak))) is None:
            raise UnleakError(f"peak={mark.kwargs['peak']!r} is not a size: write it like '64 MiB'")
        require_count("calls", calls, 0 if calls == 0 and peak is not None else guard.FEWEST_CALLS)
        require_count("warmup", warmup, 0)
        return cls(peak, calls, warmup)


# Innermost, so that the repeats are captured, and timed out, together with the test.
@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    __tracebackhide__ = True
    mark = item.get_closest_marker("unleak")
    if mark is None:
        return (yield)
    try:
        terms = _Terms.of(mark)
        require_torch()
    except UnleakError as error:
        raise _failure(f"@pytest.mark.unleak: {error}") from None
    if terms.peak is None:
        yield
    else:
        from ..engine.peak import PeakMeter

        meter = PeakMeter()
        with meter.running():
            yield
        if (peak := meter.peak()).bytes > terms.peak:
            raise _failure(_describe_excess(peak, terms.peak))
    # A unittest case does not raise: it leaves its failure, or its skip, on the item.
    if terms.calls and not getattr(item, "_excinfo", None):
        _repeat(item, terms)


def _repeat(item: pytest.Item, terms: _Terms) -> None:
    __tracebackhide__ = True
    runs = 1

    def run_again() -> None:
        __tracebackhide__ = True
        nonlocal runs
        runs += 1
        _forget_logs()
        item.runtest()

    variables = dict(getattr(item, "funcargs", {}))
    if instance := getattr(item, "instance", None):
        variables["self"] = instance
    name = getattr(item, "originalname", item.name)
    try:
        guard.repeat(run_again, terms.calls, terms.warmup, name, variables)
    except guard.LeakError as leak:
        raise _failure(str(leak)) from None
    except UnleakError as doubt:
        raise _failure(f"@pytest.mark.unleak: {doubt}") from None
    except Exception:
        note = f"The test passed at first. @pytest.mark.unleak repeats it, and run {runs} failed."
        item.add_report_section("call", "unleak", note)
        raise


def _forget_logs() -> None:
    """pytest keeps each log record of a test, and a record keeps the tensors that it mentions."""
    for handler in logging.getLogger().handlers:
        if type(handler).__name__ == "LogCaptureHandler":
            handler.clear()  # type: ignore[attr-defined]


def _describe_excess(peak: Peak, allowed: int) -> str:
    took, limit = size(peak.bytes), size(allowed)
    if took == limit:
        took, limit = plural(peak.bytes, "byte"), plural(allowed, "byte")
    lines = [f"the test's tensors took {took} at once on {peak.device}, over its peak of {limit}"]
    for part in peak.parts:
        where = f"{part.place.file}:{part.place.line}" if part.place else "a library"
        lines.append(f"  {size(part.bytes)} in {plural(part.count, 'tensor')} from {where}")
    return "\n".join(lines)


def _failure(message: str) -> BaseException:
    return pytest.fail.Exception(message, pytrace=False)
