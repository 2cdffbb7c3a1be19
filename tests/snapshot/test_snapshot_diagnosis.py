import subprocess
import sys
from collections import deque

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from snapshot_maker import (
    BACKWARD,
    KIB,
    MIB,
    OPTIMIZER,
    TO_DEVICE,
    TORCH,
    Gpu,
    forward,
    frames,
    keep,
    main,
    save,
    snapshot,
    train,
)

from unleak._snapshot import diagnose_snapshot


def test_healthy_training_gets_its_peak_and_no_finding(diagnose):
    gpu = train(10)
    report = diagnose(gpu)
    assert (report.kind, report.verdict, report.steps) == ("snapshot", "no-leak", 10)
    assert report.findings == []
    assert report.peak.bytes == gpu.peak == sum(part.bytes for part in report.peak.parts)
    assert report.peak.categories == {
        "parameters": 6 * MIB,
        "optimizer state": 12 * MIB,
        "activations": 24 * MIB,
        "gradients": MIB,
        "other": 64 * KIB + 4,
    }
    largest = report.peak.parts[0]
    assert (largest.place.file, largest.place.line, largest.count) == ("/job/model.py", 12, 6)
    assert "can't name" in report.not_watched[0]


@pytest.mark.parametrize("backward", [BACKWARD, []], ids=["C++ frames", "Python frames only"])
@pytest.mark.parametrize("steps", [5, 30])
def test_blocks_kept_each_step_are_a_leak_at_their_line(diagnose, steps, backward):
    report = diagnose(train(steps, keep(3 * MIB), backward=backward))
    (finding,) = report.findings
    assert report.verdict == "leak"
    assert (finding.code, finding.severity) == ("surviving-blocks", "error")
    assert (finding.file, finding.line, finding.holder) == ("/job/train.py", 25, None)
    assert (finding.bytes_per_step, finding.bytes) == (3 * MIB, steps * 3 * MIB)
    assert finding.growth.steps == report.timelines[0].steps
    assert finding.growth.bytes[-1] == (steps - 1) * 3 * MIB


@pytest.mark.parametrize("max_entries", [None, 1200])
def test_a_leak_is_found_after_its_function_has_returned(diagnose, max_entries):
    gpu = train(40, keep(MIB))
    gpu.free(*gpu.live)
    (finding,) = diagnose(gpu, max_entries=max_entries).findings
    assert (finding.line, finding.bytes_per_step) == (25, MIB)


def test_a_leak_every_tenth_step_has_its_average_rate(diagnose):
    (finding,) = diagnose(train(75, keep(10 * MIB, when=lambda step: step % 10 == 0))).findings
    assert finding.bytes_per_step == MIB


def test_a_leak_that_starts_late_is_found(diagnose):
    assert diagnose(train(60, keep(MIB, when=lambda step: step > 35))).verdict == "leak"


def test_several_lines_make_one_finding(diagnose):
    def both(gpu, step):
        gpu.alloc(MIB, main(25))
        gpu.alloc(2 * MIB, main(26))

    (finding,) = diagnose(train(8, both)).findings
    assert (finding.line, finding.bytes_per_step) == (26, 3 * MIB)
    assert [(c.origin.line, c.bytes) for c in finding.contents] == [(26, 2 * MIB), (25, MIB)]


def test_an_evaluation_loop_that_keeps_its_graphs_is_a_leak(diagnose):
    gpu = Gpu()
    for _ in range(12):
        batch = gpu.alloc(KIB, main(19))
        for _ in range(8):
            gpu.alloc(MIB, forward(12))
        gpu.free(batch)
    report = diagnose(gpu)
    assert (report.verdict, report.steps, report.findings[0].bytes_per_step) == (
        "leak",
        12,
        8 * MIB,
    )


def test_small_results_are_a_note(diagnose):
    report = diagnose(train(20, keep(512)))
    assert (report.verdict, report.findings[0].severity) == ("no-leak", "note")


def ring(length):
    kept = deque()

    def each_step(gpu, step):
        kept.append(gpu.alloc(3 * MIB, main(25)))
        if len(kept) > length:
            gpu.free(kept.popleft())

    return each_step


def sawtooth(period):
    kept = []

    def each_step(gpu, step):
        if step % period == 0:
            gpu.free(*kept)
            kept.clear()
        kept.append(gpu.alloc(3 * MIB, main(25)))

    return each_step


@pytest.mark.parametrize("max_entries", [None, 1000])
@pytest.mark.parametrize(
    "habit",
    [
        lambda: ring(8),
        lambda: ring(30),
        lambda: sawtooth(16),
        lambda: keep(3 * MIB, when=lambda step: step < 25),
    ],
    ids=["short ring", "long ring", "sawtooth", "fills and stops"],
)
def test_bounded_buffers_are_not_leaks(diagnose, habit, max_entries):
    report = diagnose(train(40, habit()), max_entries=max_entries)
    assert report.steps >= 10
    assert report.findings == []
    assert report.verdict != "leak"


@pytest.mark.parametrize(
    "stacks",
    [[forward(11), forward(12)], [TO_DEVICE], [OPTIMIZER], [BACKWARD], [main(7), main(8)]],
    ids=["layers", "parameters", "optimizer state", "gradients", "data moved to the device"],
)
def test_repeats_within_one_call_are_not_steps(diagnose, stacks):
    gpu = Gpu()
    for stack in stacks * 48:
        gpu.alloc(8 * MIB, stack)
    report = diagnose(gpu)
    assert (report.verdict, report.findings) == ("inconclusive", [])
    assert report.timelines[0].unit == "allocation"


def test_hooks_on_the_backward_thread_do_not_split_a_step(diagnose):
    gpu = Gpu()
    gpu.free(gpu.alloc(MIB, forward(12)))
    for _ in range(24):
        gpu.alloc(MIB, BACKWARD)
        gpu.free(gpu.alloc(MIB, frames(("/job/hooks.py", 3, "clip"))))
    assert diagnose(gpu).steps == 1


def test_a_growing_tensor_is_not_called_healthy(diagnose):
    kept = []

    def concatenate(gpu, step):
        kept.append(gpu.alloc((step + 1) * MIB, main(25)))
        if step:
            gpu.free(kept.pop(0))

    report = diagnose(train(20, concatenate))
    assert report.verdict == "inconclusive"
    assert "rises by 1 MiB a step" in report.reason


def test_four_steps_are_too_few(diagnose):
    report = diagnose(train(4, keep(MIB)))
    assert (report.verdict, report.findings) == ("inconclusive", [])
    assert "only 4 steps" in report.reason


def test_a_ring_buffer_trace_counts_the_blocks_from_before_it(diagnose):
    gpu = train(50, keep(2 * MIB))
    report = diagnose(gpu, max_entries=777)
    assert 5 < report.steps < 15
    assert report.peak.bytes == gpu.peak
    assert (report.findings[0].bytes_per_step, report.findings[0].bytes) == (2 * MIB, 100 * MIB)


def test_each_device_is_judged_by_itself(diagnose):
    big = train(8, layers=40)
    report = diagnose(big, train(8, keep(MIB), gpu=Gpu(3)))
    assert [finding.device for finding in report.findings] == ["cuda:3"]
    assert (report.peak.device, report.peak.bytes) == ("cuda:0", big.peak)
    assert [line.device for line in report.timelines] == ["cuda:0"] * 2 + ["cuda:3"] * 2


@pytest.mark.parametrize("shape", ["empty traces", "no traces", "bare list", "torch 2.0"])
def test_a_snapshot_without_a_trace_shows_one_moment(tmp_path, shape):
    gpu = train(6)
    segments = snapshot(gpu)["segments"]
    if shape == "torch 2.0":
        for block in (block for segment in segments for block in segment["blocks"]):
            del block["address"]
            block["history"] = [
                {"real_size": block.pop("requested_size"), "frames": block.pop("frames")}
            ]
    content = {
        "empty traces": {"segments": segments, "device_traces": [[]]},
        "bare list": segments,
    }.get(shape, {"segments": segments})
    report = diagnose_snapshot(save(tmp_path, content))
    assert (report.verdict, report.timelines) == ("inconclusive", [])
    assert "_record_memory_history" in report.reason
    assert report.peak.bytes == sum(size for size, _ in gpu.live.values())
    assert report.peak.categories["optimizer state"] == 12 * MIB


def test_an_empty_snapshot_says_so(tmp_path):
    report = diagnose_snapshot(save(tmp_path, {"segments": [], "device_traces": [[], []]}))
    assert report.reason == "The snapshot shows no CUDA memory in use."


@pytest.mark.parametrize(
    ("skipped", "verdict"),
    [
        ({"free_requested"}, "no-leak"),
        ({"free_completed", "segment_alloc"}, "no-leak"),
        ({"free_requested", "free_completed"}, "inconclusive"),
    ],
)
def test_skipped_actions_cause_no_false_alarm(diagnose, skipped, verdict):
    gpu = train(8)
    gpu.trace = [entry for entry in gpu.trace if entry["action"] not in skipped]
    report = diagnose(gpu)
    assert (report.verdict, report.findings) == (verdict, [])
    assert report.peak.bytes <= gpu.peak


def test_a_trace_without_stacks_still_has_its_peak(diagnose):
    gpu = train(8, keep(MIB))
    for entry in gpu.trace:
        del entry["frames"]
    report = diagnose(gpu)
    assert (report.verdict, report.peak.bytes) == ("inconclusive", gpu.peak)
    assert "no Python call stacks" in report.reason


def test_windows_library_frames_are_skipped(diagnose):
    gpu = Gpu()
    own = ("D:\\job\\train.py", 4, "<module>")
    gpu.alloc(MIB, frames(own, ("D:\\job\\.venv\\Lib\\site-packages\\einops\\ops.py", 9, "f")))
    assert diagnose(gpu).peak.place.file == own[0]


def test_a_project_in_a_folder_named_torch_gets_its_own_line(diagnose):
    gpu = Gpu()
    own = ("/home/me/torch/train.py", 4, "<module>")
    gpu.alloc(MIB, frames(own, (f"{TORCH}/nn/modules/linear.py", 125, "forward")))
    assert diagnose(gpu).peak.place.file == own[0]


def test_a_thinned_timeline_keeps_its_spike(diagnose):
    gpu = Gpu()
    for index in range(5000):
        gpu.free(gpu.alloc(900 * MIB if index == 1234 else KIB, forward(12)))
    allocated = diagnose(gpu).timelines[0]
    assert len(allocated.steps) == 1000
    assert allocated.high.count(900 * MIB) == 1


@settings(
    derandomize=True,
    max_examples=60,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(st.tuples(st.integers(-3, 6), st.integers(0, 3)), max_size=80), st.integers(0, 200))
def test_the_peak_of_any_tail_of_a_trace_is_exact(diagnose, moves, max_entries):
    gpu, levels = Gpu(), [(0, 0)]
    for size, choice in [(1, 0), *moves]:
        if size > 0:
            gpu.alloc(size * 700, [main(1), forward(2), BACKWARD, OPTIMIZER][choice])
        elif gpu.live:
            gpu.free(list(gpu.live)[choice % len(gpu.live)])
        # An allocation counts from its last entry, and a free from the first of its two.
        counts_from = len(gpu.trace) - (gpu.trace[-1]["action"] == "free_completed")
        levels.append((counts_from, sum(size for size, _ in gpu.live.values())))
    cut = len(gpu.trace) - max_entries
    if gpu.trace[-1]["action"] == "free_completed" and max_entries < 4:
        cut, max_entries = len(gpu.trace), 0
    if 0 <= cut < len(gpu.trace) and gpu.trace[cut]["action"] == "free_completed":
        cut, max_entries = cut + 1, max_entries - 1
    at_start = [level for entries, level in levels if entries <= max(cut, 0)][-1]
    expected = max([at_start, *(level for entries, level in levels if entries > cut)])
    report = diagnose(gpu, max_entries=max_entries)
    assert report.peak.bytes == expected == sum(report.peak.categories.values())


def test_torch_is_never_imported(tmp_path):
    program = (
        "import pathlib, sys; from unleak._snapshot import diagnose_snapshot as read;"
        "print(read(pathlib.Path(sys.argv[1])).verdict, 'torch' in sys.modules)"
    )
    path = save(tmp_path, snapshot(train(6)))
    printed = subprocess.check_output([sys.executable, "-c", program, path], text=True)
    assert printed.split() == ["no-leak", "False"]
