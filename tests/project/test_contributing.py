"""The worked example in CONTRIBUTING.md adds a finding, in a copy of the package."""

import re
import shutil

from support import ROOT, unleak, write

PAGE = (ROOT / "CONTRIBUTING.md").read_text("utf-8")


def block(language):
    return re.search(rf"^(`{{3,}}){language}\n(.*?)^\1$", PAGE, re.M | re.S)[2]


def test_a_rule_and_a_lesson_are_all_that_a_finding_needs(tmp_path):
    shutil.copytree(ROOT / "src", tmp_path / "src")
    rule, lesson = re.findall(r"`(src/unleak/\S+)`", PAGE)
    write(tmp_path, block("python"), rule)
    write(tmp_path, block("markdown"), lesson)
    _, faulty, healthy = re.split(r"^=== .*\n", block("text"), flags=re.M)
    write(tmp_path, faulty, "faulty.py")
    write(tmp_path, healthy, "healthy.py")
    options = {"cwd": tmp_path, "env": {"PYTHONPATH": str(tmp_path / "src")}}

    checked = unleak("check", "faulty.py", "healthy.py", **options)
    found = re.findall(r"^(\w+\[.*\]):.*\n  (\S+)", checked.stdout, re.M)
    assert found == [("note[anomaly-mode]", "faulty.py:2")], checked.stderr
    explained = unleak("explain", "anomaly-mode", **options).stdout
    assert explained.startswith("anomaly-mode: Anomaly detection is left on")
