"""The examples' pages quote the scripts as they are now."""

import ast
import re
import runpy

import pytest
from support import ROOT

FOLDERS = sorted(script.parent for script in ROOT.glob("examples/*/faulty.py"))
TOOL = runpy.run_path(str(ROOT / "examples/tools/regenerate.py"))
STALE = "run: python examples/tools/regenerate.py"

each_example = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)


def page(folder):
    return (folder / "README.md").read_text(encoding="utf-8")


@each_example
def test_the_diff_is_current(folder):
    assert TOOL["diff_block"](folder) in page(folder), STALE


@each_example
def test_the_reports_quote_current_lines(folder):
    source = (folder / "faulty.py").read_text(encoding="utf-8").splitlines()
    quoted = re.findall(r"^  faulty\.py:(\d+).*\n +\1 \| (.+)", page(folder), re.MULTILINE)
    assert quoted
    for number, text in quoted:
        assert source[int(number) - 1].strip().startswith(text), STALE


@each_example
def test_the_page_has_its_plot_and_no_absolute_path(folder):
    assert "(memory.svg)" in page(folder)
    assert (folder / "memory.svg").exists()
    assert not re.findall(r"""(?<=[\s"'(])/\w+/\S*""", page(folder))


@each_example
def test_the_scripts_need_only_torch(folder):
    for script in folder.glob("*.py"):
        nodes = list(ast.walk(ast.parse(script.read_text(encoding="utf-8"))))
        imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
        imported |= {node.names[0].name for node in nodes if isinstance(node, ast.Import)}
        assert imported == {"argparse", "torch"}


@each_example
@pytest.mark.parametrize("index", ["README.md", "examples/README.md"])
def test_the_readmes_link_the_example(folder, index):
    assert re.search(rf"\]\((examples/)?{folder.name}\b", (ROOT / index).read_text("utf-8"))
