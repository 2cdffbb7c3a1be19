"""Every finding, end to end: each lesson's faulty program gets its code, and its cure does not."""

import functools
import json
import platform
import shlex

import pytest
from support import python, unleak, write

from unleak._explain.lesson import lessons, load

# These read /proc, or rest on glibc's allocator or on how Linux shares memory.
LINUX_ONLY = {
    "convolution-cache",
    "copy-on-write",
    "heap-fragmentation",
    "shared-memory-batches",
    "unexplained-growth",
}
# An ending is reported beside the leak that led to it.
CAUSES = {"killed": "growing-container", "memory-limit": "growing-container"}


@functools.cache
def has_cuda():
    import torch

    return torch.cuda.is_available()


@pytest.fixture(params=list(lessons()))
def lesson(request):
    lesson = load(request.param)
    if lesson.needs and not has_cuda():
        pytest.skip(f"needs {lesson.needs}")
    if lesson.code in LINUX_ONLY and platform.libc_ver()[0] != "glibc":
        pytest.skip("needs Linux with glibc")
    return lesson


def follow(lesson, program, folder):
    """Do what the lesson tells its reader to do. Returns the last process and its findings."""
    write(folder, program)
    *preparations, (_, verb, *arguments) = map(shlex.split, lesson.command.split("&&"))
    for _, *words in preparations:
        python(*words, cwd=folder).check_returncode()
    done = unleak(verb, "--json", "report.json", *arguments, cwd=folder)
    assert (folder / "report.json").exists(), done.stderr
    return done, json.loads((folder / "report.json").read_text())["findings"]


def test_the_faulty_program_gets_its_code_and_no_other_alarm(lesson, tmp_path):
    done, findings = follow(lesson, lesson.faulty, tmp_path)
    told = done.stdout + done.stderr
    assert lesson.code in [finding["code"] for finding in findings], told
    alarms = {finding["code"] for finding in findings if finding["severity"] != "note"}
    assert alarms <= {lesson.code, CAUSES.get(lesson.code)}, told


def test_the_cured_program_runs_and_raises_no_alarm(lesson, tmp_path, warm_torch):
    # A cure that sets the environment needs a fresh start of torch; the others are spared one.
    if lesson.command == "unleak run train.py" and "environ" not in lesson.cured:
        done = warm_torch.run(tmp_path, lesson.cured)
        status, findings = done.status, [vars(finding) for finding in done.report.findings]
    else:
        done, findings = follow(lesson, lesson.cured, tmp_path)
        status = done.returncode
    assert status == 0, done.stderr
    assert lesson.code not in [finding["code"] for finding in findings], done.stderr
    assert {finding["severity"] for finding in findings} <= {"note"}, done.stderr
