import pytest
from snapshot_maker import MIB, Gpu, forward, main, train


def test_out_of_memory_names_the_request_and_what_was_live(diagnose):
    gpu = Gpu()
    for _ in range(30):
        gpu.alloc(100 * MIB, forward(12))
    gpu.fail(200 * MIB, forward(13), device_free=72 * MIB)
    gpu.free(*gpu.live)
    report = diagnose(gpu)
    (finding,) = report.findings
    assert report.verdict == "inconclusive"
    assert (finding.code, finding.severity, finding.line) == ("out-of-memory", "error", 13)
    assert finding.message == "cuda:0 had no room for 200 MiB"
    assert (finding.contents[0].origin.line, finding.contents[0].bytes) == (12, 3000 * MIB)
    assert report.timelines[0].capacity == 3072 * MIB


def test_a_failure_that_the_program_survived_is_a_note(diagnose):
    gpu = train(8, lambda gpu, step: step == 0 and gpu.fail(1 << 34, forward(12), 0))
    report = diagnose(gpu)
    assert (report.verdict, report.findings[0].severity) == ("no-leak", "note")
    assert "larger than all the memory" in report.findings[0].fix.summary


def fragmented():
    gpu = train(8)
    for _ in range(10):
        gpu.alloc(2 * MIB, main(30), segment=102 * MIB)
    return gpu


def test_fragmentation_is_named_with_the_block_that_pins_it(diagnose):
    (finding,) = diagnose(fragmented()).findings
    assert (finding.code, finding.severity) == ("device-fragmentation", "note")
    assert (finding.bytes, finding.line) == (1000 * MIB, 30)


def test_fragmentation_is_blamed_for_a_request_that_would_have_fitted(diagnose):
    gpu = fragmented()
    gpu.fail(300 * MIB, main(31), device_free=MIB)
    failure, cause = diagnose(gpu).findings
    assert "expandable_segments" in failure.fix.summary
    assert (cause.code, cause.severity) == ("device-fragmentation", "warning")


def test_fragmentation_that_keeps_rising_is_a_leak(diagnose):
    report = diagnose(train(20, lambda gpu, step: gpu.alloc(512, main(25), segment=20 * MIB)))
    assert (report.verdict, report.findings[0].code) == ("leak", "device-fragmentation")
    assert report.findings[0].other_bytes_per_step == pytest.approx(20 * MIB, rel=0.01)


def test_free_segments_are_cache_and_not_fragmentation(diagnose):
    gpu = train(8)
    for size in range(500, 505):
        gpu.free(gpu.alloc(size * MIB, main(30)))
    assert diagnose(gpu).findings == []
