import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from page_samples import MIB, SOURCE, healthy, leaking, with_text

from unleak._present import html
from unleak._present.html.charts import charts
from unleak._present.html.icicle import trees
from unleak._present.html.listing import Listings
from unleak._report.model import Growth, PeakPart, Place, Projection, Timeline


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.integers(2, 5000), st.randoms(use_true_random=True))
def test_downsampling_keeps_the_extremes_of_every_counter(count, chance):
    steps = list(range(count))
    low, high, resident = ([chance.randrange(1 << 30) for _ in steps] for _ in range(3))
    report = healthy()
    report.timelines = [
        Timeline("main", "cpu", "heap", steps, low, high),
        Timeline("main", "cpu", "resident", steps, resident, resident),
    ]
    data = charts(report)[0].data
    assert (min(data["low"]), max(data["high"])) == (min(low), max(high))
    assert max(data["lines"][0]["bytes"]) == max(resident)
    assert data["steps"][-1] == steps[-1]


def test_growth_outside_the_heap_is_drawn_in_resident_memory():
    report = leaking()
    report.timelines[0].low = [90 * MIB] * 60
    assert charts(report)[0].data["counter"] == "resident"


def test_two_leaks_use_up_memory_sooner_than_either():
    report = leaking()
    report.findings[1].severity = "error"
    report.findings[1].projection = Projection("this machine's memory", 16 << 30, 10_600, 1280)
    assert "in 3,500 steps" in charts(report)[0].outlook
    assert "<strong>3,500 steps</strong> about 7 minutes" in html.render(report)


def test_many_holders_are_folded_without_losing_bytes():
    report = leaking()
    report.findings = report.findings[1:] * 9
    holders = charts(report)[0].data["holders"]
    assert holders[-1]["label"] == "5 more holders"
    assert sum(holder["bytes"][-1] for holder in holders) == 9 * 60 * MIB


def test_a_holder_in_another_process_gets_its_own_chart():
    report = leaking()
    report.findings[1].growth = Growth("worker 0", [1, 2], [0, MIB])
    assert {chart.title: len(chart.data["holders"]) for chart in charts(report)} == {
        "main, cpu": 1,
        "worker 0, cpu": 1,
    }


def test_every_icicle_node_is_the_sum_of_its_children():
    peak = leaking().peak
    peak.bytes += 7

    def check(node):
        assert node["bytes"] == sum(map(check, node["children"])) or not node["children"]
        return node["bytes"]

    assert [check(tree) for tree in trees(peak).values()] == [peak.bytes] * 2


@pytest.mark.parametrize(
    "source",
    [
        SOURCE.replace("\n", "\r\n"),
        SOURCE.replace("\n", "\r"),
        "\ufeff" + SOURCE,
        SOURCE.replace("import torch\n", "\x0c# café\u2028\x85\n"),
        SOURCE.replace("import torch\n", "'''never closed\n"),
    ],
    ids=["CRLF", "CR", "BOM", "other line breaks", "broken syntax"],
)
def test_source_keeps_pythons_line_numbers(source):
    report = leaking()
    report.sources = {"train.py": source}
    lines = [line for part in Listings(report).files["train.py"].stretches for line in part.lines]
    assert len(lines) == 27
    assert lines[25].striptags() == "loss.backward(retain_graph=True)"


def test_control_characters_are_spelled_out():
    page = html.render(with_text(leaking(), "\x1b\u202e\udc80\x00"))
    assert not re.search("[\x1b\u202e\udc80\x00]", page)
    assert r"\x1b\u202e\udc80\x00" in page


def test_a_vast_job_stays_under_five_megabytes():
    report = leaking()
    steps = list(range(10**6, 10**6 + 2000))
    sizes = [step * 10**5 for step in steps]
    report.timelines += [
        Timeline(f"rank {rank}", "cpu", counter, steps, sizes, sizes)
        for rank in range(256)
        for counter in ("heap", "resident")
    ]
    report.sources["big.py"] = "hidden = self.layer(hidden, 1.5)  # é\n" * 6000
    report.peak.parts += [
        PeakPart("activations", 1, 1, f"net.layers.{line}.fc", Place("big.py", line))
        for line in range(1, 6000, 2)
    ]
    assert len(html.render(report).encode()) < 5_000_000


def test_the_page_carries_the_chart_librarys_licence():
    assert "Leon Sorokin" in html.render(healthy())
