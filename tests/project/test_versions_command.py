"""tools/versions.py, as far as it goes without a download."""

import importlib.util
import sys
from pathlib import Path

import pytest
from support import ROOT, python, write

TOOL = ROOT / "tools" / "versions.py"


@pytest.fixture
def versions(monkeypatch):
    spec = importlib.util.spec_from_file_location("versions", TOOL)
    monkeypatch.setitem(sys.modules, "versions", module := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(module)
    return module


def fake_python(path, script):
    write(path.parent, f"#!/bin/sh\n{script}\n", path.name).chmod(0o755)
    return str(path)


def test_a_dead_shim_is_passed_over_for_pyenvs_latest_release(versions, tmp_path, monkeypatch):
    fake_python(tmp_path / "shims" / "python3.10", "exit 127")
    fake_python(tmp_path / "shims" / "python3", "echo 3.100.1")
    made = {
        name: fake_python(tmp_path / "versions" / name / "bin" / "python", f"echo {name}")
        for name in ("3.10.9", "3.10.13", "3.10.20t")
    }
    monkeypatch.setenv("PATH", str(tmp_path / "shims"))
    monkeypatch.setenv("PYENV_ROOT", str(tmp_path))
    assert versions.find_python("3.10") == made["3.10.13"]


def test_pairs_that_cannot_be_set_up_are_in_the_table_and_fail_the_command(tmp_path):
    kept = write(tmp_path / "newest", "mine", "notes.txt")
    env = {"PATH": str(tmp_path), "PYENV_ROOT": str(tmp_path)}
    done = python(TOOL, "--envs", tmp_path, "oldest", "newest", env=env)
    oldest, newest = done.stdout.splitlines()[-2:]
    assert (done.returncode, done.stderr) == (1, "")
    assert oldest.endswith("not run: no Python 3.10 on PATH or in pyenv")
    assert newest.endswith("holds something else") and kept.exists()


def test_outcomes_are_counted(versions, tmp_path, monkeypatch):
    source = """
        import pytest
        def test_passes(): pass
        def test_fails(): assert False
        def test_errs(missing): pass
        def test_skips(): pytest.skip()
    """
    write(tmp_path, source, "test_four.py")
    monkeypatch.setattr(versions, "ROOT", tmp_path)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    row = versions.Row("usual")
    versions.run_tests(Path(sys.executable), tmp_path / "results.xml", ["-q"], row)
    assert (row.passed, row.failed, row.skipped, row.result) == (1, 2, 1, "FAILED")
