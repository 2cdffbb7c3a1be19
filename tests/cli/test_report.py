"""`unleak report`: which record a path means, and what is said of a damaged or abandoned one."""

import json
import os
import socket
import time

import pytest
from support import UNLEAK, survivors, unleak, wait_for, write

from unleak._record.events import Process, Role
from unleak._record.job_events import Job, JobEnd
from unleak._record.lookup import find_job, merge
from unleak._record.writer import RecordWriter


def record(parent, name, started=0.0, ended=100.0, ranks=(), size=4, script="train.py", **job):
    folder = parent / name
    folder.mkdir(parents=True)
    host, pid = job.get("host", name), job.get("pid", 1)
    writer = RecordWriter(str(folder / "job.jsonl"))
    writer.write(Job([script, f"--node={name}"], "/project", host, pid, started, "0.1.0"))
    if ended is not None:
        writer.write(JobEnd(ended, exit_code=0))
    for rank in ranks:
        writer = RecordWriter(str(folder / f"{rank}.jsonl"))
        writer.write(Process(10, 1, host, started, "3.11", "2.13"))
        writer.write(Role(rank, None if rank is None else size))
    return folder


def found(path):
    return [part.folder.name for part in find_job(path)]


def outcome(folder, *words):
    done = unleak("report", "--json", "report.json", *words, cwd=folder)
    assert done.returncode == 0, done.stderr
    return json.loads((folder / "report.json").read_text())["outcome"]["state"]


def test_a_parent_means_its_latest_run_and_a_file_means_its_own(tmp_path):
    older = record(tmp_path, "z", started=1.0, ranks=[None])
    record(tmp_path, "a", started=2.0, ranks=[None])
    write(tmp_path, '{"loss": 1}', "metrics.jsonl")
    assert found(tmp_path) == ["a"]
    assert found(older) == found(older / "None.jsonl") == ["z"]


def test_the_machines_of_one_job_are_merged(tmp_path):
    record(tmp_path, "b", started=1.0, ranks=[2, 3])
    record(tmp_path, "a", started=2.0, ranks=[0, 1])
    assert found(tmp_path) == ["a", "b"]
    run = merge(find_job(tmp_path))
    assert (len(run.jobs), len(run.processes), run.folder) == (2, 4, str(tmp_path))


@pytest.mark.parametrize(
    "other",
    [
        {"ranks": [2, 3], "ended": 5.0},
        {"ranks": [2, 3], "size": 8},
        {"ranks": [1, 2]},
        {"ranks": [None]},
        {"ranks": []},
    ],
    ids=["earlier", "another size", "same rank", "not distributed", "no torch"],
)
def test_unrelated_runs_stay_apart(tmp_path, other):
    record(tmp_path, "other", **other)
    record(tmp_path, "latest", started=10.0, ranks=[0, 1])
    assert found(tmp_path) == ["latest"]


def test_two_jobs_of_one_size_at_once_are_told_apart(tmp_path):
    record(tmp_path, "train-0", 1.0, ranks=[0, 1])
    record(tmp_path, "tune-0", 2.0, ranks=[0, 1], script="tune.py")
    record(tmp_path, "tune-1", 3.0, ranks=[2, 3], script="tune.py")
    record(tmp_path, "train-1", 4.0, ranks=[2, 3])
    assert found(tmp_path) == ["train-0", "train-1"]


def test_an_older_damaged_run_is_no_obstacle(tmp_path):
    os.utime(write(tmp_path, "garbage\n", "old/job.jsonl"), (1, 1))
    record(tmp_path, "new", started=10.0)
    assert found(tmp_path) == ["new"]


@pytest.mark.parametrize(
    ("content", "words", "message"),
    [
        (None, [], "nothing was recorded in this folder"),
        (None, ["absent"], "absent: no such file or folder"),
        (None, ["."], "holds no record"),
        ("", ["run"], "is empty, or cut off"),
        ('{"unleak_record":1}\n{"event":"Job","com', ["run"], "is empty, or cut off"),
        ('{"loss": 0.5}\n', ["run/job.jsonl"], "job.jsonl is not an unleak record"),
        ('{"unleak_record":1}\n{{{\n', ["run"], "is damaged at line 2"),
        ('{"unleak_record":99}\n', ["run"], "upgrade unleak"),
        (None, ["train.py"], "neither an unleak record nor a CUDA memory snapshot"),
        (None, ["empty.pickle"], "empty.pickle"),
        (None, ["--now", "empty.pickle"], "--now needs a running job"),
    ],
)
def test_bad_records_get_one_line(tmp_path, content, words, message):
    write(tmp_path, "pass")
    write(tmp_path, "", "empty.pickle")
    if content is not None:
        write(tmp_path, content, "run/job.jsonl")
    done = unleak("report", *words, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    (line,) = done.stderr.splitlines()
    assert message in line


def test_a_record_cut_off_later_is_reported_as_far_as_it_goes(tmp_path):
    path = record(tmp_path, "run", ranks=[None]) / "None.jsonl"
    path.write_bytes(path.read_bytes()[:-5])
    done = unleak("report", "run", cwd=tmp_path)
    assert (done.returncode, "inconclusive" in done.stdout) == (0, True)
    assert done.stderr == (
        "unleak: the record in run is cut off; this report covers what came before\n"
    )


def test_a_job_is_running_until_its_processes_are_gone(tmp_path, start):
    job = start(*UNLEAK, "run", "--", "sleep", "100")
    wait_for(lambda: any("Job" in p.read_text() for p in tmp_path.glob(".unleak/*/job.jsonl")))
    assert outcome(tmp_path) == "running"
    assert "may not have imported torch" in unleak("report", "--now", cwd=tmp_path).stderr
    os.killpg(job.pid, 9)
    wait_for(lambda: survivors(tmp_path) == [])
    assert outcome(tmp_path) == "unknown"
    assert "no longer running" in unleak("report", "--now", cwd=tmp_path).stderr


def test_a_reused_pid_is_not_the_job(tmp_path):
    record(tmp_path, "run", started=1e9, ended=None, host=socket.gethostname(), pid=os.getpid())
    assert outcome(tmp_path, "run") == "unknown"


def test_a_job_on_another_machine_is_running_while_its_heart_beats(tmp_path):
    folder = record(tmp_path, "node7", started=time.time(), ended=None)
    assert outcome(tmp_path, "node7") == "running"
    assert "runs on node7" in unleak("report", "--now", folder).stderr
    os.utime(folder / "job.jsonl", (time.time() - 3600,) * 2)
    assert outcome(tmp_path, "node7") == "unknown"
