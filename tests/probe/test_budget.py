"""What the probe allows itself, and that it does not take its own memory for a leak."""

from types import SimpleNamespace

from unleak._growth import budget
from unleak._probe.policy.planner import Planner
from unleak._probe.policy.schedule import LoopSchedule
from unleak._record.holder_events import Census
from unleak._record.reader import RunReader
from unleak._record.trace_events import TracedPeak


def run_time(wall, processor):
    clocks = SimpleNamespace(perf_counter=lambda: 0.0, process_time=lambda: 0.0)
    run = budget.RunTime(clocks)
    clocks.perf_counter, clocks.process_time = lambda: wall, lambda: processor
    return run


def test_a_process_that_shares_its_core_affords_a_share_of_its_own_work():
    run, tenth = run_time(wall=100, processor=10), budget.Budget(1, 0.1)
    assert (run.affords(1.9, tenth), run.affords(2.1, tenth)) == (True, False)
    assert run.on_the_wall(2) == 20


def test_many_threads_afford_no_more_than_a_share_of_the_wall_clock():
    run, tenth = run_time(wall=10, processor=160), budget.Budget(1, 0.1)
    assert (run.affords(1.9, tenth), run.affords(2.1, tenth)) == (True, False)
    assert run.on_the_wall(2) == 2


def test_tracing_a_data_set_of_many_tensors_sets_off_no_search_of_the_heap(warm_torch, tmp_path):
    source = """
        import torch
        rows, model = [torch.ones(16) for _ in range(50_000)], torch.nn.Linear(16, 16)
        for start in range(0, 64 * 200, 64):
            model(torch.stack(rows[start : start + 64])).sum().backward()
    """
    assert warm_torch.run(tmp_path, source).report.verdict == "no-leak"
    (log,) = RunReader(next(tmp_path.glob("record-*"))).read().processes
    assert [each.step for each in log.all(Census) if each.deep] == []


def test_a_model_of_many_modules_is_traced_once_and_the_heap_left_alone(warm_torch, tmp_path):
    source = """
        import torch
        model = torch.nn.Sequential(*(torch.nn.Linear(8, 8) for _ in range(600)))
        for _ in range(30):
            model.zero_grad()
            model(torch.ones(8)).sum().backward()
    """
    assert warm_torch.run(tmp_path, source).report.verdict == "no-leak"
    (log,) = RunReader(next(tmp_path.glob("record-*"))).read().processes
    assert [each.step for each in log.all(Census) if each.deep] == []
    assert {each.first_step for each in log.all(TracedPeak)} == {0}


def test_a_step_too_long_to_trace_whole_is_not_traced_again_and_again(warm_torch, tmp_path):
    source = """
        import torch
        from unleak._probe.trace import tracer
        tracer._MOST_OPERATORS = tracer._MOST_OPERATORS_WHILE_RISING = 200
        model, kept = torch.nn.Linear(8, 8), []
        for _ in range(60):
            outputs = model(torch.ones(16384, 8))
            kept.append(outputs.detach())
            loss = outputs.mean()
            for _ in range(300):
                loss = loss + 1
            loss.backward()
    """
    assert warm_torch.run(tmp_path, source).report.findings[0].holder == "kept"
    (log,) = RunReader(next(tmp_path.glob("record-*"))).read().processes
    traced = {each.first_step for each in log.all(TracedPeak)} - {0}
    assert [step for step in traced if step + 1 in traced] == []


def first_alarm(level_at):
    loop = LoopSchedule()
    loop.note_census(level_at(0), {}, risen=False, new=False, open_question=False)
    for turn in range(1, 101):
        loop.note(turn, level_at(turn), {})
        if loop.has_risen():
            return turn
    return None


def test_one_small_jump_with_a_creep_after_it_is_no_rise():
    assert first_alarm(lambda turn: 130_000 * (turn > 10) + 100 * turn) is None


def test_a_slow_rise_that_keeps_its_pace_is_one():
    assert first_alarm(lambda turn: 1000 * turn) <= 30


def test_memory_that_is_freed_once_does_not_hide_a_later_rise():
    assert first_alarm(lambda turn: 500_000 * (turn < 10) + 1000 * turn) < 45


def censuses_on_an_empty_account(naming):
    """In a loop that leaks, where the censuses with these numbers find something new."""
    loop, planner = LoopSchedule(), Planner(lambda budget, cost: False)
    for turn in range(1, 200):
        loop.note(turn, turn << 20, {})
        if planner.census_due(loop, 0, is_only_loop=True, leaks=True):
            is_new = loop.censuses + 1 in naming
            loop.note_census(turn << 20, {}, risen=True, new=is_new, open_question=True)
    return loop.censuses


def test_a_suspect_that_is_named_late_is_still_measured_twice():
    namings = [(), (2,), (3,), (3, 4), range(99)]
    assert [censuses_on_an_empty_account(each) for each in namings] == [4, 4, 5, 6, 8]


def may_search_at(level_at, turns):
    """The turns at which a search of the heap is allowed, if each is in vain."""
    loop, planner, allowed = LoopSchedule(), Planner(lambda budget, cost: True), []
    for turn in range(1, turns):
        loop.note(turn, level_at(turn), {})
        if turn % 4 == 0 and planner.may_search(loop):
            allowed.append(turn)
            loop.note_search(level_at(turn))
            planner.note_search(found=False)
    return allowed


def test_the_heap_is_searched_for_a_trend_or_a_large_jump_and_ever_more_rarely_in_vain():
    assert may_search_at(lambda turn: 3_000_000 * (turn > 2) + 1000 * min(turn, 5), 99) == []
    assert may_search_at(lambda turn: 9_000_000 * (turn > 9), 99) == [12]
    assert may_search_at(lambda turn: 200_000 * min(turn, 5), 99) == [4]
    assert may_search_at(lambda turn: 100_000 * turn, 200) == [4, 8, 12, 28, 52, 96, 184]
