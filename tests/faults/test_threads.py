"""Many threads, which take steps, change what a census walks, and fork."""

import collections
import sys
import textwrap
import threading

import pytest
from support import NO_FORK

from unleak._probe.objects.references import entries


def test_a_container_is_read_while_another_thread_changes_it():
    queue, done, interval = collections.deque([0] * 5, maxlen=5), [], sys.getswitchinterval()

    def churn():
        while not done:
            queue.append(1)

    thread = threading.Thread(target=churn)
    sys.setswitchinterval(1e-6)
    thread.start()
    try:
        reads = (([*entries(queue)], [*entries(queue, 3)]) for _ in range(10_000))
        assert {(len(whole), len(last)) for whole, last in reads} == {(5, 2)}
    finally:
        done.append(True)
        thread.join()
        sys.setswitchinterval(interval)


@pytest.mark.parametrize("fault", ["", NO_FORK], ids=["fork", "no fork"])
def test_threads_that_train_and_churn(undisturbed, fault):
    program = """
        import collections, gc, sys, threading, torch
        sys.setswitchinterval(1e-4)
        torch.manual_seed(0)
        models = [torch.nn.Linear(32, 256) for _ in range(16)]
        kept, table, queue, members = [], {}, collections.deque(maxlen=50), set()
        def train(model):
            optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
            for step in range(15):
                optimizer.zero_grad()
                outputs = model(torch.ones(64, 32))
                outputs.square().mean().backward()
                optimizer.step()
                kept.append(outputs.detach())
                for number in range(20):
                    table[model, number] = None
                    queue.append(number)
                    members.add((model, number))
                for number in range(20):
                    members.remove((model, number))
                    del table[model, number]
        train(models[0])  # Or the threads could all finish during the first census.
        threads = [threading.Thread(target=train, args=[model]) for model in models]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        print([model.weight.sum().item().hex() for model in models], len(kept), gc.isenabled())
    """
    finding = undisturbed(program, fault=fault).findings[0]
    assert (finding.holder, finding.source) == ("kept", "kept.append(outputs.detach())")


def test_a_gradient_that_another_thread_is_freeing_is_not_read(undisturbed):
    """torch runs the storage's callback while `weight.grad` still points at the freed tensor."""
    program = """
        import threading, weakref, torch
        model, other = torch.nn.Linear(8, 8), torch.nn.Linear(8, 8)
        freeing, may_go_on = threading.Event(), threading.Event()
        def wait():
            freeing.set()
            may_go_on.wait()
        def train():
            other.weight.sum().backward()
            weakref.finalize(other.weight.grad.untyped_storage(), wait)
            other.weight.grad = None
        (thread := threading.Thread(target=train)).start()
        freeing.wait()
        for _ in range(8):
            model(torch.ones(8)).sum().backward()
        may_go_on.set()
        thread.join()
    """
    undisturbed(program, fault=NO_FORK)


@pytest.mark.parametrize("forking", ["", NO_FORK], ids=["fork", "no fork"])
def test_a_tensor_that_only_a_view_keeps_is_freed_during_a_listing(undisturbed, forking):
    """Older versions of torch warn if Python has a reference to it at that moment."""
    program = """
        import os, queue, threading, torch
        views = [torch.ones(8)[:4] for _ in range(50)]
        asked, done, parent = queue.Queue(), queue.Queue(), os.getpid()
        def drop_views():
            while asked.get():
                done.put(views.pop() is None)
        def drop_one():
            if os.getpid() == parent:
                asked.put(True), done.get()
        (thread := threading.Thread(target=drop_views)).start()
        model = torch.nn.Linear(8, 8)
        for _ in range(40):
            torch.kept = [*getattr(torch, "kept", ()), model(torch.ones(8192, 8)).detach()]
        asked.put(False)
        thread.join()
    """
    fault = """
        import gc, sys
        def get_objects(*generation, plain=gc.get_objects):
            objects = plain(*generation)
            sys.modules["__main__"].drop_one()
            return objects
        gc.get_objects = get_objects
    """
    undisturbed(program, fault=textwrap.dedent(fault) + forking)


def test_a_run_that_other_threads_finished_unseen_is_inconclusive(undisturbed):
    program = """
        import threading, torch
        model, kept = torch.nn.Linear(8, 8), []
        def serve():
            for _ in range(50):
                kept.append(model(torch.ones(8)))
        def overtake():
            (thread := threading.Thread(target=serve)).start()
            thread.join()
        at_step(0)
    """
    fault = """
        from unleak._probe import arming
        def at_step(step):
            with arming._state.session.guarded():
                overtake()
    """
    report = undisturbed(program, fault=fault)
    assert report.verdict == "inconclusive"


def test_threads_wait_out_a_census_that_a_busy_machine_makes_slow(undisturbed):
    program = """
        import threading, torch
        model, kept = torch.nn.Linear(8, 8).requires_grad_(False), []
        def serve():
            for _ in range(20):
                kept.append(model(torch.ones(4096, 8)))
        threads = [threading.Thread(target=serve) for _ in range(2)]
        for act in (threading.Thread.start, threading.Thread.join):
            list(map(act, threads))
    """
    fault = """
        import time
        from unleak._probe import arming, session
        from unleak._probe.census import isolation
        session._LONGEST_WAIT_SECONDS, session._WAITS_FOR_A_CENSUS = 1, 60
        def in_child(work, plain=isolation.in_child):
            isolation.in_child, clock = plain, arming._state.session.clock
            time.sleep(1.5)
            if clock.step > 10:
                print("the other thread ran ahead")
            return plain(work)
        isolation.in_child = in_child
    """
    assert undisturbed(program, fault=fault).findings[0].holder == "kept"


def test_a_fork_while_another_thread_is_inside_the_probe(undisturbed):
    before = """
        import gc, threading, warnings
        warnings.filterwarnings("ignore", "This process .* is multi-threaded")
        asked, answered = threading.Event(), threading.Event()
        os.register_at_fork(after_in_child=lambda: os.write(1, b"its hook ran\\n"))
        def fork():
            asked.wait()
            if not (child := os.fork()):
                os._exit(not os.write(1, b"collects: %r\\n" % gc.isenabled()))
            os.waitpid(child, 0)
            answered.set()
        threading.Thread(target=fork).start()
        def at_step(step):
            asked.set()
            answered.wait()
    """
    fault = """
        from unleak._probe.census import isolation
        def in_child(work, plain=isolation.in_child, wait=at_step):
            wait(0)
            return plain(work)
        isolation.in_child, at_step = in_child, lambda step: None
    """
    assert undisturbed(before=before, fault=fault).verdict == "leak"


def test_other_threads_never_see_the_fork_hooks_taken_away(undisturbed):
    program = """
        import gc, sys, threading, time, torch
        hook = lambda: None
        os.register_at_fork(before=hook)
        (hooks,) = [each for each in gc.get_referrers(hook) if type(each) is list]
        seen, is_over = set(), False
        def look():
            while not is_over:
                seen.add(hook in hooks)
                time.sleep(0)
        sys.setswitchinterval(1e-4)
        (thread := threading.Thread(target=look)).start()
        model = torch.nn.Linear(1, 1)
        for _ in range(6):
            model(torch.ones(1))
        is_over = True
        thread.join()
        print(seen)
    """
    assert undisturbed(program).verdict == "no-leak"
