"""What a report tells the user to do. Each edit that it prints is typed in and run."""

import textwrap
from types import SimpleNamespace

import pytest
from expectations import typed_in
from support import watch

from unleak._diagnose.leaks.causes.cycles import through_a_context
from unleak._record.holder_events import Link
from unleak._record.paths import expression
from unleak._repair import suggest

START = """\
import collections, concurrent.futures, functools, queue, weakref
import torch
model = torch.nn.Linear(256, 256)
batch = torch.ones(64, 256)
"""
METER = """
class Meter:
    total = 0
    def update(self, value, weight=1):
        self.total += value * weight
"""
# The program; words that its finding must have; words that it must not; its edited lines.
CASES = {
    "a total beside a gradient penalty": (
        """
total, inputs = 0, batch.requires_grad_()
for _ in range(20):
    score = model(inputs).tanh().sum()
    (slope,) = torch.autograd.grad(score, inputs, create_graph=True, retain_graph=True)
    loss = slope.square().mean()
    loss.backward()
    total += loss
""",
        ["Detach what you add to total"],
        ["retain_graph"],
        ["total += loss.detach()"],
    ),
    "a meter that also gets numbers": (
        METER
        + """
seconds, losses = Meter(), Meter()
for _ in range(30):
    seconds.update(0.1)
    loss, rows = model(batch).mean(), len(batch)
    loss.backward()
    losses.update(loss, weight=rows)
""",
        ["losses.update keeps", "detach loss"],
        [],
        ["losses.update(loss.detach(), weight=rows)"],
    ),
    "one line for numbers and tensors": (
        """
history = collections.defaultdict(list)
for _ in range(30):
    loss = model(batch).tanh().mean()
    loss.backward()
    for name, value in {"rate": 0.1, "loss": loss}.items():
        history[name].append(value)
""",
        [],
        [],
        ["history[name].append(value.detach() if torch.is_tensor(value) else value)"],
    ),
    "one call of a meter for both": (
        METER
        + """
meters = collections.defaultdict(Meter)
for _ in range(30):
    loss = model(batch).mean()
    loss.backward()
    for name, value in {"rate": 0.1, "loss": loss}.items():
        meters[name].update(value)
""",
        [],
        [],
        ["with torch.no_grad():", "    self.total += value * weight"],
    ),
    "graphs that are differentiated at the end": (
        """
scores = []
for _ in range(60):
    scores.append(model(batch).tanh().mean())
torch.autograd.grad(sum(scores), model.weight)
""",
        ["train.py:9 may need these graphs"],
        ["no_grad"],
        [],
    ),
    "a view that is changed afterwards": (
        """
firsts = []
for _ in range(40):
    hidden = model(batch).detach()
    firsts.append(hidden[0])
    hidden /= 2
""",
        ["Take care: train.py:10 changes the tensor in place"],
        [],
        [],
    ),
    "a variable that is only called grad": (
        """
grad = torch.zeros(64, 256)
for _ in range(40):
    result = model(batch)
    result.mean().backward()
    grad = 0.9 * grad + (result - batch).abs()
""",
        ["Detach what you add to grad"],
        ["create_graph"],
        ["grad = 0.9 * grad + (result - batch).abs().detach()"],
    ),
    "gradients that carry their graphs": (
        """
for _ in range(40):
    model(batch).square().mean().backward(create_graph=True)
""",
        ["backward(create_graph=True) gives each gradient a graph"],
        [],
        [],
    ),
    "a pack hook, which may not be the cause": (
        """
def unused():
    return torch.autograd.graph.saved_tensors_hooks(torch.clone, torch.clone)
for _ in range(40):
    hidden = model(batch)
    hidden += hidden.sin()
""",
        ["If this step runs under saved_tensors_hooks (train.py:7)", "no_grad"],
        ["Let the pack hook"],
        ["with torch.no_grad():", "    hidden = model(batch)"],
    ),
    "a tuple on ctx": (
        """
class Double(torch.autograd.Function):
    @staticmethod
    def forward(ctx, value):
        ctx.kept = (value, result := value * 2)
        return result
    @staticmethod
    def backward(ctx, gradient):
        return gradient * 2
for _ in range(40):
    Double.apply(model(batch)).mean().backward()
""",
        ["ctx.kept[1]", "one by one"],
        [],
        [],
    ),
    "a tensor in a dict": (
        """
cache = {"audio": batch}
for _ in range(40):
    cache["audio"] = torch.cat([cache["audio"], model(batch).detach()], dim=1)
""",
        ["cache['audio']"],
        ["[-N:]"],
        [],
    ),
    "whole models": (
        """
trials = []
for _ in range(30):
    trials.append({"model": torch.nn.Linear(256, 256), "score": model(batch).sum().item()})
""",
        ["whole models", "checkpoint"],
        ["deque"],
        [],
    ),
    "unfinished generators": (
        """
def chunks(data):
    yield from data
streams = []
for _ in range(40):
    streams.append(chunks(model(batch).detach()))
    next(streams[-1])
""",
        ["unfinished generators", ".close()"],
        ["deque"],
        [],
    ),
    "wrapped functions": (
        """
def shifted(function, offset):
    return lambda value: function(value) + offset
transform = torch.relu
for _ in range(40):
    transform = shifted(transform, model(batch).detach())
""",
        ["wrapped again and again"],
        ["deque"],
        [],
    ),
    "replaced parameters": (
        """
optimizer = torch.optim.Adam([model.weight])
for _ in range(30):
    model.weight = torch.nn.Parameter(model.weight.data + 0)
    optimizer.param_groups[0]["params"][0] = model.weight
    model(batch).mean().backward()
    optimizer.step()
""",
        ["state of every parameter", "new optimizer"],
        ["Remove each entry"],
        [],
    ),
    "a library's own table": (
        """
import contextlib
stack = contextlib.ExitStack()
for _ in range(40):
    stack.callback(len, model(batch).detach())
""",
        ["belongs to contextlib"],
        ["deque", "Empty"],
        [],
    ),
    "entries that a removal misses": (
        """
pending = {}
for number in range(60):
    pending[number] = model(batch).detach()
    if number % 2:
        del pending[number]
""",
        ["train.py:10 removes entries from pending"],
        [],
        [],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_advice_fits(name, warm_torch, tmp_path):
    body, says, never_says, lines = CASES[name]
    source = START + body
    finding = suggest(warm_torch.run(tmp_path, source).report).findings[0]
    words = f"{finding.message} {finding.fix.summary}"
    assert [each for each in says if each not in words] == [], words
    assert [each for each in never_says if each in words] == [], words
    assert [edit.text for edit in finding.fix.edits] == lines
    if lines:
        edited = warm_torch.run(tmp_path, typed_in(source, finding.fix.edits))
        assert (edited.status, edited.report.verdict) == (0, "no-leak"), edited.stderr


def test_graph_nodes_that_outweigh_the_entries_come_first(warm_torch, tmp_path):
    body = """
results = []
for _ in range(20):
    result = model(batch)
    for _ in range(500):
        result = result + 1
    result.sum().backward()
    results.append(result)
"""
    advice = warm_torch.run(tmp_path, START + body).report.findings[0].fix.summary
    assert advice.startswith("Store the .detach() of each tensor. Even then each entry takes")


def test_what_a_class_holds_is_named_after_the_class():
    names = [("model", "Net"), ("embed", "Embedding"), ("__class__", "type"), ("cache", "dict")]
    path = [Link("module", "__main__", "module"), *(Link("attribute", *each) for each in names)]
    assert expression(path) == "Embedding.cache"


def test_no_attribute_of_a_ctx_is_invented():
    path = [Link("native", "cycle", ""), Link("inside", "0", "Tensor")]
    path.append(Link("attribute", "grad_fn", "ExpBackward"))
    lead = SimpleNamespace(path=path, is_cycle=True)
    assert through_a_context(SimpleNamespace(lead=lead)) is None


def test_an_error_is_named_with_its_line_and_without_values(tmp_path):
    source = START + textwrap.dedent("""
        for _ in range(8):
            loss = model(batch).mean()
        raise ValueError(f"loss {loss.item():.4f} in epoch 3 is too high: {loss!r}")
    """)
    ran = watch(tmp_path, source)
    outcome = ran.report["outcome"]
    assert outcome["error"] == "ValueError: loss ... in epoch 3 is too high: ..."
    assert outcome["place"]["line"] == 8
    report = ran.stderr[ran.stderr.index("ended: ") :]
    assert report.startswith("ended: The program died at train.py:8: ValueError")
    assert report.index("no-leak") < report.index("peak")
