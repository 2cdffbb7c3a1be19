"""Each program in programs/ states its own answer, in a comment on the line to change:

    losses.append(loss)  # SEVERITY CODE [HOLDER [BYTES_PER_STEP]]

Any other error or warning is a false alarm. A file's name starts with its verdict.
"""

import re
from pathlib import Path

import pytest

PROGRAMS = sorted(Path(__file__).with_name("programs").glob("*.py"))
EXPECTATION = re.compile(r"# (error|warning|note) ([a-z-]+)(?: (\S+))?(?: (\d+))?$")
VERDICTS = {"leak": "leak", "crash": "inconclusive"}


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_the_answer_is_right(program, warm_torch, tmp_path):
    source = program.read_text()
    ran = warm_torch.run(tmp_path, source)
    assert "unleak" not in ran.stderr
    assert ran.status == int("crash" in program.stem), ran.stderr
    found = [(each.severity, each.code, each.line) for each in ran.report.findings]
    assert ran.report.verdict == VERDICTS.get(program.stem.split("_")[0], "no-leak"), found

    expected = []
    for line, text in enumerate(source.splitlines(), 1):
        if match := EXPECTATION.search(text):
            severity, code, holder, rate = match.groups()
            expected.append((severity, code, line))
            assert expected[-1] in found
            finding = ran.report.findings[found.index(expected[-1])]
            assert (holder or "") in (finding.holder or "")
            assert not rate or finding.bytes_per_step == pytest.approx(int(rate), rel=0.05)
    assert [each for each in found if each[0] != "note" and each not in expected] == []
