"""The docs that come from the code are current, and reports fit their schema."""

import json
import runpy

import jsonschema
import pytest
from page_samples import leaking
from support import ROOT, unleak

from unleak._cli import COMMANDS
from unleak._present.json import render

SCHEMA = ROOT / "docs" / "report.schema.json"


def validate(report):
    jsonschema.validate(report, json.loads(SCHEMA.read_text()))


def test_generated_files_are_current():
    for path, text in runpy.run_path(ROOT / "docs" / "generate.py")["current_files"]().items():
        assert path.read_text(encoding="utf-8") == text, f"run `make docs` for {path.name}"


def test_every_command_is_documented():
    page = (ROOT / "docs" / "commands.md").read_text(encoding="utf-8")
    assert [name for name in COMMANDS if f"Usage: unleak {name} " not in page] == []


def test_json_leaves_out_whole_source_files():
    report = json.loads(render(leaking()))
    validate(report)
    assert "keyword spotter" not in json.dumps(report)


@pytest.mark.parametrize(
    "change", [{"verdict": "maybe"}, {"format": 2}, {"findings": [{}]}, {"peak": None}]
)
def test_the_schema_refuses_a_misfit(change):
    with pytest.raises(jsonschema.ValidationError):
        validate({**json.loads(render(leaking())), **change})


@pytest.mark.parametrize("command", ["run", "check"])
def test_the_demos_real_report_fits(tmp_path, command):
    unleak(command, "--json", "report.json", ROOT / "examples" / "demo.py", cwd=tmp_path)
    report = json.loads((tmp_path / "report.json").read_text())
    validate(report)
    assert report["findings"][0]["source"] == "validation_losses.append(loss_on(*batch()))"
