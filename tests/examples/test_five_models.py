"""The five example models at their small size, under unleak."""

import json
import re

import pytest
from support import ROOT, Watched, unleak

EXAMPLES = ROOT / "examples"
NAMES = sorted(script.parent.name for script in EXAMPLES.glob("*/faulty.py"))


@pytest.fixture
def run(tmp_path):
    def run(script, *args, options=()):
        saved = tmp_path / "report.json"
        path = EXAMPLES / script
        options = ["--out", tmp_path / "record", "--json", saved, *options]
        done = unleak("run", *options, path.name, *args, cwd=path.parent)
        assert saved.exists(), done.stderr
        return Watched(done.returncode, done.stdout, done.stderr, json.loads(saved.read_text()))

    return run


def alarms(watched):
    """The errors and warnings, each as its code and the text of its line."""
    return {
        (finding["code"], finding["source"])
        for finding in watched.report["findings"]
        if finding["severity"] != "note"
    }


def finding(watched, code):
    (found,) = (finding for finding in watched.report["findings"] if finding["code"] == code)
    return found


@pytest.mark.parametrize("name", NAMES)
def test_the_repaired_model_learns_and_raises_no_alarm(run, name):
    watched = run(f"{name}/repaired.py")
    assert watched.returncode == 0, watched.stderr
    error, baseline = map(float, re.findall(r"\d+\.\d+", watched.stdout))
    assert error < 0.6 * baseline
    assert watched.report["verdict"] == "no-leak", watched.stderr
    assert not alarms(watched)


def test_kpi_predictor_keeps_graphs_and_cuts_off_its_first_norm(run):
    watched = run("kpi-predictor/faulty.py")
    assert watched.report["verdict"] == "leak"
    assert alarms(watched) == {
        ("stored-graph", "predictions.append(model(events, lengths))"),
        ("untrained-parameter", "event = event.data.clone()"),
    }
    assert finding(watched, "stored-graph")["holder"] == "predictions"
    assert "event_norm" in finding(watched, "untrained-parameter")["message"]


def test_co_attention_has_a_long_loop_and_no_leak(run):
    watched = run("co-attention/faulty.py")
    assert watched.report["verdict"] == "no-leak"
    assert alarms(watched) in (
        {("long-loop", "self.hops = vocabulary")},
        {("long-loop", "for _ in range(self.hops):")},
    )
    assert "self.hops is 150" in " ".join(watched.stderr.split())


def test_co_attention_at_full_size_is_stopped_in_its_first_batch(run):
    watched = run("co-attention/faulty.py", "--full", options=["--limit", "1.5G"])
    assert watched.report["outcome"]["state"] == "limit"
    assert "long-loop" in watched.codes
    assert "self.hops is 10,000" in " ".join(watched.stderr.split())


def test_typed_rnn_writes_slices_and_does_not_leak(run):
    watched = run("typed-rnn/faulty.py")
    assert watched.report["verdict"] == "no-leak"
    assert alarms(watched) == {("slice-write-chain", "outputs[t] = h")}


def test_typed_rnn_stops_learning_when_its_weight_is_detached(run):
    watched = run("typed-rnn/faulty.py", "--variant", "detach-weight")
    assert alarms(watched) == {("untrained-parameter", "rnn.linear.weight.detach_()")}


def test_seq2seq_keeps_a_copy_of_the_gru_weights_for_each_batch(run):
    watched = run("seq2seq/faulty.py")
    assert watched.report["verdict"] == "leak"
    assert [line for _, line in alarms(watched)] == ["total += model(source, target)"]
    layers, gates, width = 3, 3, 48
    parameters = layers * 2 * gates * width * (width + 1)
    copies = [
        content["explanation"]
        for content in watched.report["findings"][0]["contents"]
        if content["shape"] == [parameters]
    ]
    assert copies
    assert all("gru" in explanation for explanation in copies)


CARRYING_LINES = {
    "frames, self.first_state = self.first(frames, self.first_state)",
    "frames, self.second_state = self.second(frames, self.second_state)",
}


@pytest.mark.parametrize("fused", [False, True], ids=["crashes", "leaks-when-fused"])
def test_trigger_word_carries_both_states(run, fused):
    arguments, options = (["--fused"], ["--steps", "20"]) if fused else ([], [])
    watched = run("trigger-word/faulty.py", *arguments, options=options)
    assert watched.returncode == (0 if fused else 1)
    assert watched.report["verdict"] == "leak"
    ((_, line),) = alarms(watched)
    assert line in CARRYING_LINES
    told = json.dumps(watched.report["findings"][0]["fix"])
    assert all(word in told for word in ("first_state", "second_state", "retain_graph"))
