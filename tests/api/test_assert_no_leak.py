"""`unleak.assert_no_leak`."""

import collections
import json
import pickle

import pytest
import torch

import unleak


def leak_of(function, **options):
    with pytest.raises(AssertionError) as caught:
        unleak.assert_no_leak(function, **{"calls": 8, **options})
    return caught.value


class Trainer:
    def __init__(self):
        self.model, self.total = torch.nn.Linear(8, 8), 0

    def step(self):
        loss = self.model(torch.randn(4, 8)).sum()
        loss.backward()
        self.total += loss


def test_the_error_carries_the_finding_of_an_object_that_no_variable_holds():
    error = leak_of(Trainer().step)
    assert isinstance(error, unleak.LeakError)
    assert (error.finding.code, error.finding.source) == ("carried-graph", "self.total += loss")
    assert error.finding.holder.endswith(".total")
    assert "self.total += loss.detach()" in str(error)
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


def test_a_tiny_tensor_on_each_call_is_a_leak():
    def make():
        kept = []
        return lambda: kept.append(torch.ones(3))

    finding = leak_of(make()).finding
    assert (finding.code, finding.bytes_per_step) == ("growing-container", 12)


def test_a_leak_inside_a_library_is_found_in_few_calls(monkeypatch):
    monkeypatch.setattr(json, "stash", [], raising=False)
    finding = leak_of(lambda: json.stash.append({"value": torch.ones(3)})).finding
    assert (finding.holder, finding.bytes_per_step) == ("json.stash", 12)


def test_each_call_is_one_step_whatever_it_marks_or_loops_over():
    model, kept = torch.nn.Linear(4, 4), []

    def function():
        for _ in range(3):
            kept.append(model(torch.ones(4)).detach())
            unleak.step()

    error = leak_of(function)
    assert (error.report.steps, error.finding.bytes_per_step) == (8, 48)


def test_warm_up_numbers_and_a_bounded_buffer_pass():
    model, numbers, cache = torch.nn.Linear(64, 64), [], {}
    recent = collections.deque(maxlen=1000)

    def function():
        cache.setdefault(len(numbers) % 4, torch.zeros(100_000))
        loss = model(torch.randn(128, 64)).mean()
        loss.backward()
        numbers.append(loss.item())
        recent.append(loss.detach())
        return model(torch.randn(128, 64))

    report = unleak.assert_no_leak(function, calls=12, warmup=4)
    assert (report.verdict, report.steps, len(numbers)) == ("no-leak", 12, 16)


def test_its_calls_do_not_change_an_outer_watchs_steps():
    model = torch.nn.Linear(4, 4)
    with unleak.watch() as outer:
        unleak.assert_no_leak(lambda: None, calls=8)
        for _ in range(6):
            model(torch.ones(4))
    assert outer.report.steps == 6


def test_the_functions_own_error_goes_on_its_way():
    values = iter(range(5))
    with pytest.raises(StopIteration):
        unleak.assert_no_leak(lambda: next(values))
    assert type(vars(torch.nn.Module)["_compiled_call_impl"]) is type(None)


async def coroutine():
    pass


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (3, {}, "takes a function to call, not int"),
        (print, {"calls": 2}, "calls=2 will not do"),
        (print, {"warmup": "3"}, "warmup='3' will not do"),
        (coroutine, {}, "is async"),
        (lambda: (yield), {}, "is a generator"),
    ],
)
def test_what_cannot_be_checked_does_not_pass(function, options, message):
    with pytest.raises(unleak.UnleakError, match=message):
        unleak.assert_no_leak(function, **options)
