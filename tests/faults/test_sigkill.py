"""SIGKILL at any moment leaves a record that opens, and no process."""

import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from fuzzing import seeds
from support import survivors, wait_for

from unleak._diagnose import diagnose
from unleak._record.job_events import Job, JobEnd
from unleak._record.reader import Log, RunReader

ENDLESS = """
    import itertools, os, time, torch
    model, kept = torch.nn.Linear(64, 64), []
    for step in itertools.count():
        os.write(1, b"%d %d\\n" % (os.getpid(), step))
        kept.append(model(torch.ones(128, 64)))
        time.sleep(0.002)
"""


def report_after_the_kill(folder):
    (record,) = folder.glob("record-*")
    run = RunReader(record).read()
    job = Job(["train.py"], str(folder), "", 0, 0.0, "")
    run.jobs.append(Log([job, JobEnd(1.0, signal=signal.SIGKILL)]))
    return diagnose(run)


@pytest.mark.parametrize("seed", seeds(6))
def test_at_a_random_moment(seed, warm_torch, tmp_path):
    chance, output = random.Random(seed), tmp_path / "stdout"
    with ThreadPoolExecutor() as pool:
        running = pool.submit(warm_torch.run, tmp_path, ENDLESS)
        # Most of the probe's work is in the first steps.
        steps = round(40 ** chance.random())
        wait_for(lambda: output.exists() and output.read_text().count("\n") >= steps)
        time.sleep(chance.uniform(0, 0.03))
        os.kill(pid := int(output.read_text().split()[0]), signal.SIGKILL)
    ran, report = running.result(), report_after_the_kill(tmp_path)
    taken = ran.stdout.count("\n")
    assert (ran.status, ran.stderr) == (-signal.SIGKILL, "")
    assert ran.stdout == "".join(f"{pid} {step}\n" for step in range(taken))
    assert [finding.code for finding in report.findings].count("killed") == 1
    assert report.steps < taken
    assert report.verdict == "leak" or taken < 20
    wait_for(lambda: survivors(tmp_path) == [], seconds=10)


def test_while_a_census_is_at_work(warm_torch, tmp_path):
    fault = """
    import os, signal
    from unleak._probe.census import survey
    def kill_and_spin(self):
        os.kill(os.getppid(), signal.SIGKILL)
        while True:
            pass
    survey.Survey.compare = kill_and_spin"""
    assert warm_torch.run(tmp_path, fault + ENDLESS).status == -signal.SIGKILL
    wait_for(lambda: survivors(tmp_path) == [], seconds=10)
    assert report_after_the_kill(tmp_path).verdict == "inconclusive"
