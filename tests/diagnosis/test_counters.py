"""Diagnoses that rest on counters alone, from records made by hand."""

import random
from pathlib import Path

import pytest

from unleak._diagnose import diagnose
from unleak._diagnose.series import rise
from unleak._record import events
from unleak._record.holder_events import Census
from unleak._record.reader import Log, Run, RunReader
from unleak._record.trace_events import UNNAMED, Cut, Ungraded, WeightCopy

MIB = 1 << 20
LOOP = [events.Frame("/project/train.py", 7, "main")]


def report_of(sample_at, *more, steps=100):
    start = [events.Process(1, 0, "host", 0.0, "3", "2"), events.Site(0, "forward", LOOP)]
    samples = [events.Sample(n, n / 10, 0, **sample_at(n)) for n in range(1, steps + 1)]
    return diagnose(Run(processes=[Log([*start, *samples, *more, events.End(steps, 10.0)])]))


def on_gpu(allocated, reserved, peak, split=0):
    return {"devices": {"cuda:0": events.DeviceSample(allocated, reserved, peak, split)}}


@pytest.mark.parametrize("seed", range(20))
def test_a_floor_rises_only_if_it_rises_to_the_end(seed):
    chance = random.Random(seed)
    steps, rate, period = chance.randint(200, 2000), chance.randint(1, 999), chance.randint(2, 9)

    def series(floor):
        return [(n, floor(n) + n % period * chance.randint(0, 50 * rate)) for n in range(steps)]

    assert rise(series(lambda n: n * rate)).rate == pytest.approx(rate, rel=0.1)
    assert rise(series(lambda n: 0)) is None
    assert rise(series(lambda n: min(n, steps // 2) * rate)) is None


@pytest.mark.parametrize(("rate", "verdict"), [(1 * MIB, "no-leak"), (4 * MIB, "leak")])
def test_unexplained_growth_is_a_note_until_it_is_large(rate, verdict):
    report = report_of(lambda n: {"heap": n * rate, "resident": n * rate, "heap_free": 0})
    (finding,) = report.findings
    assert (report.verdict, finding.code, finding.line) == (verdict, "unexplained-growth", None)
    assert finding.other_bytes_per_step == rate


def fragmenting(step):
    return {"resident": step * 32 * MIB, "heap_free": step * 32 * MIB}


def test_a_fragmenting_heap_is_a_leak():
    report = report_of(lambda n: {"heap": MIB, **fragmenting(n)})
    assert (report.verdict, report.findings[0].code) == ("leak", "heap-fragmentation")


def test_a_leak_comes_before_the_larger_fragmentation_beside_it():
    run = RunReader(Path(__file__).parents[1] / "record/format-1/record").read()
    leaks = diagnose(run).findings
    for sample in run.processes[0].all(events.Sample):
        vars(sample).update(fragmenting(sample.step))
    findings = {each.code: each for each in diagnose(run).findings}
    assert next(iter(findings.values())).line == leaks[0].line
    assert findings["heap-fragmentation"].severity == "note"
    assert findings["heap-fragmentation"].fix.summary.startswith("Cure model.state first.")


def test_descriptors_that_keep_rising_are_a_leak():
    report = report_of(lambda n: {"descriptors": 10 + 2 * n}, events.Role(descriptor_limit=1010))
    assert (report.verdict, report.findings[0].projection.steps) == ("leak", 400)


def test_growth_on_a_device_is_projected_against_that_device():
    device = events.Device("cuda:0", 1400 * MIB)
    report = report_of(lambda n: on_gpu(4 * n * MIB, 4 * n * MIB, 4 * n * MIB), device)
    projection = report.findings[0].projection
    assert (report.verdict, projection.resource, projection.steps) == ("leak", "cuda:0", 250)


@pytest.mark.parametrize(("requested", "severity"), [(100 * MIB, "error"), (5000 * MIB, "note")])
def test_fragmentation_is_to_blame_only_if_the_request_would_have_fit(requested, severity):
    crash = events.Crash("out-of-memory", 100, LOOP, "cuda:0", requested)
    report = report_of(lambda n: on_gpu(100 * MIB, 2000 * MIB, 900 * MIB, 700 * MIB), crash)
    assert {f.code: f.severity for f in report.findings} == {
        "device-fragmentation": severity,
        "out-of-memory": "error",
    }


def test_reserved_memory_that_the_peak_needs_is_no_finding():
    assert report_of(lambda n: on_gpu(100 * MIB, 2000 * MIB, 1900 * MIB, 50 * MIB)).findings == []


def test_device_memory_that_no_tensor_explains():
    census = Census(1, 4, 0, {"0": 5}, storage_bytes={"cuda:0": 300 * MIB})
    (finding,) = report_of(lambda n: on_gpu(500 * MIB, 600 * MIB, 550 * MIB), census).findings
    assert (finding.code, finding.bytes) == ("untracked-device-memory", 200 * MIB)


@pytest.mark.parametrize(("autocast", "cure"), [(True, "autocast"), (False, "flatten_parameters")])
def test_each_cause_of_cudnns_copy_has_its_cure(autocast, cure):
    copy = WeightCopy(LOOP, "model.gru", 4_509_000, 18_036_000, "cuda:0", autocast)
    (finding,) = report_of(lambda n: {}, copy).findings
    assert "4,509,000 weights of model.gru" in finding.message
    assert cure in finding.fix.summary


def test_parameters_without_names_are_counted():
    names = [UNNAMED, "scale", UNNAMED]
    (finding,) = report_of(lambda n: {}, Ungraded(names, 8, 9), Cut(names, LOOP)).findings
    assert finding.message.startswith("scale and 2 parameters never learn")
