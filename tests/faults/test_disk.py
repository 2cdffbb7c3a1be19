"""A full or read-only disk, a deleted folder, and two runs that share one."""

import json
import shutil
import signal

import pytest
from support import UNLEAK, call, survivors, unleak, wait_for, watch, write

RUNS = "print('ran'); raise SystemExit(7)"
# Goes on until the test has done its part.
WAITS = """
    import os, sys, time, torch
    model, kept = torch.nn.Linear(64, 256), []
    def steps():
        for _ in range(20):
            output = model(torch.ones(256, 64)).detach()
            if "leak" in sys.argv:
                kept.append(output)
    steps()
    print("waiting")
    while not os.path.exists("go"):
        time.sleep(0.02)
    steps()
    print("finished")
    raise SystemExit(7)
"""


@pytest.mark.parametrize(("step", "verdict"), [(2, "inconclusive"), (25, "leak")])
def test_a_disk_that_fills_in_the_middle_of_an_event(undisturbed, step, verdict):
    fault = f"""
        import glob, resource
        def at_step(step):
            if step == {step}:
                size = os.path.getsize(max(glob.glob("record-*/*.jsonl"))) + 20
                resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
    """
    report = undisturbed(fault=fault, says="cannot write the record: File too large")
    assert report.verdict == verdict


def test_a_disk_that_takes_no_byte_more(undisturbed):
    fault = """
        import errno
        plain = os.write
        def write(descriptor, data):
            if descriptor > 2 and "/record-" in os.readlink(f"/proc/self/fd/{descriptor}"):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return plain(descriptor, data)
        os.write = write
    """
    report = undisturbed(fault=fault, says="cannot write the record: No space left on device")
    assert report.verdict == "inconclusive"


def test_half_an_event_does_not_spoil_those_after_it(undisturbed):
    fault = """
        import errno
        plain = os.write
        def refuse(descriptor, data):
            os.write = plain
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        def write_half(descriptor, data):
            if not bytes(data).startswith(b'{"event"'):
                return plain(descriptor, data)
            os.write = refuse
            return plain(descriptor, data[:20])
        def at_step(step):
            if step == 25:
                os.write = write_half
    """
    report = undisturbed(fault=fault, says="cannot write the record: No space left on device")
    assert report.findings[0].holder == "kept"


def test_no_descriptor_to_spare_for_a_while(undisturbed):
    fault = """
        import resource
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        def at_step(step):
            resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]) if step == 25 else limits)
    """
    undisturbed(fault=fault, says="cannot write the record: Too many open files")


def test_a_disk_that_is_full_from_the_start(tmp_path):
    write(tmp_path, RUNS)
    no_room = ["sh", "-c", 'ulimit -f 0; exec "$@"', "sh"]
    done = call([*no_room, *UNLEAK, "run", "--json", "r.json", "train.py"], cwd=tmp_path)
    assert (done.returncode, done.stdout) == (7, "ran\n")
    said = " ".join(done.stderr.split())
    assert said.count("cannot write the record: File too large") == 1
    assert said.count("r.json: File too large") == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == [".unleak", "train.py"]


def test_an_unwritable_default_folder_falls_back(tmp_path):
    write(tmp_path, "in the way", ".unleak")
    (tmp_path / "temp").mkdir()
    done = watch(tmp_path, RUNS, env={"TMPDIR": str(tmp_path / "temp")})
    (folder,) = (tmp_path / "temp").iterdir()
    assert (done.returncode, done.stdout) == (7, "ran\n")
    assert done.stderr.splitlines()[0] == (
        f"unleak: cannot write a record in .unleak: it is not a folder; using {folder}"
    )
    assert unleak("report", folder).returncode == 0


def read_only(folder, when):
    """The environment in which, `when` that holds, no Python can write a record. Even root's."""
    source = f"""
        import errno, os, re, sys
        def refuse(event, arguments):
            writes = event == "os.mkdir" or (event == "open" and arguments[2] & os.O_WRONLY)
            if writes and re.search(r"(^|/)([.]unleak(/|$)|unleak-)", str(arguments[0])) and {when}:
                raise OSError(errno.EROFS, os.strerror(errno.EROFS))
        sys.addaudithook(refuse)
    """
    return {"PYTHONPATH": str(write(folder, source, "site/sitecustomize.py").parent)}


def test_a_disk_that_is_read_only_from_the_start(tmp_path):
    write(tmp_path, RUNS)
    done = unleak("run", "train.py", cwd=tmp_path, env=read_only(tmp_path, "True"))
    assert (done.returncode, done.stdout) == (7, "ran\n")
    assert done.stderr == (
        "unleak: cannot write a record in .unleak: Read-only file system; "
        "the program runs unwatched\n"
    )


def test_an_unwatched_command_gets_its_signals_back(tmp_path):
    command = ("sh", "-c", "kill -PIPE $$; echo survived")
    done = unleak("run", "--", *command, cwd=tmp_path, env=read_only(tmp_path, "True"))
    assert (done.returncode, done.stdout) == (-signal.SIGPIPE, "")


def finish(job, folder, name="report.json"):
    (folder / "go").touch()
    assert (job.wait(), job.stdout) == (7, "waiting\nfinished\n")
    return json.loads((folder / name).read_text())


def test_a_disk_that_turns_read_only(tmp_path, start):
    write(tmp_path, WAITS)
    words = ["run", "--json", "report.json", "train.py"]
    job = start(*UNLEAK, *words, **read_only(tmp_path, "os.path.exists('go')"))
    job.wait_for("waiting")
    report, why = finish(job, tmp_path), "(cannot write the record: Read-only file system)"
    assert (report["verdict"], why in report["reason"]) == ("inconclusive", True)
    assert job.stderr.count("unleak: ") == job.stderr.count(f"unleak: switched off {why}") == 1
    assert survivors(tmp_path) == []


def test_a_deleted_folder(tmp_path, start):
    write(tmp_path, WAITS)
    job = start(*UNLEAK, "run", "--json", "report.json", "train.py")
    job.wait_for("waiting")
    shutil.rmtree(tmp_path / ".unleak")
    report = finish(job, tmp_path)
    assert report["verdict"] == "inconclusive"
    assert "(the record was deleted)" in report["reason"]
    assert job.stderr.count("unleak: ") == job.stderr.count("unleak: switched off") == 1
    assert (survivors(tmp_path), (tmp_path / ".unleak").exists()) == ([], False)


def test_two_runs_in_one_folder_keep_to_themselves(tmp_path, start):
    write(tmp_path, WAITS)
    jobs = {
        verdict: start(*UNLEAK, "run", "--quiet", "--json", verdict, "train.py", verdict)
        for verdict in ("leak", "no-leak")
    }
    wait_for(lambda: all(job.stdout or job.process.poll() for job in jobs.values()))
    for verdict, job in jobs.items():
        report = finish(job, tmp_path, verdict)
        assert (report["verdict"], "unleak: " in job.stderr) == (verdict, False)
    assert unleak("report", "--json", "latest", cwd=tmp_path).returncode == 0
    latest = json.loads((tmp_path / "latest").read_text())
    assert latest == json.loads((tmp_path / latest["verdict"]).read_text())
    assert survivors(tmp_path) == []
