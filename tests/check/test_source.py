"""The source reader: files as people save them, and input that is not source at all."""

import ast
import json
import os
import textwrap

import pytest
from check_samples import LEAK, LEAK_LINE, notebook
from hypothesis import given, settings
from hypothesis import strategies as st

from unleak._check import source
from unleak._check.checker import check
from unleak._record.errors import UnleakError

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_encodings_and_line_ends_give_the_same_text(tmp_path, encoding, newline):
    path = tmp_path / "a.py"
    path.write_bytes(LEAK.replace("\n", newline).encode(encoding))
    assert source.read(path).text == LEAK


def test_code_pasted_from_a_web_page_is_read(project):
    (project / "a.py").write_text(LEAK.replace("    ", "\xa0" * 4), encoding="utf-8")
    assert [finding.line for finding in check(["a.py"]).findings] == [LEAK_LINE]


def test_a_snippet_that_keeps_its_indentation_is_read(project):
    (project / "a.py").write_text(textwrap.indent(LEAK, " " * 8), encoding="utf-8")
    assert [finding.line for finding in check(["a.py"]).findings] == [LEAK_LINE]


@pytest.mark.parametrize(
    "line",
    [
        "if total <> 0: print 'a',",
        "i = 0; print 'b'",
        "raise ValueError, 'no'",
        "try: pass\nexcept (KeyError, OSError), error: pass",
    ],
)
def test_python_2_is_read(project, line):
    (project / "a.py").write_text(f"{LEAK}{line}\n", encoding="utf-8")
    assert [finding.line for finding in check(["a.py"]).findings] == [LEAK_LINE]


def test_a_declared_encoding_is_used(tmp_path):
    path = tmp_path / "a.py"
    path.write_bytes("# coding: gbk\n损失 = 1\n".encode("gbk"))
    assert source.read(path).tree.body[0].targets[0].id == "损失"


def test_form_feeds_and_unicode_separators_do_not_shift_lines(project):
    (project / "a.py").write_text(LEAK.replace("café", "a\u2028b\x0cc"), encoding="utf-8")
    (finding,) = check(["a.py"]).findings
    assert (finding.line, finding.source) == (LEAK_LINE, "total += loss")


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.py", b"x = 1\ndef f(:\n", "syntax error at line 2"),
        ("a.py", b"\x7fELF\0\0", "not a text file"),
        ("a.py", b"x = " + b"-" * 100_000 + b"1", "nested too deeply"),
        ("a.ipynb", b'{"cells": [', "its JSON is damaged"),
        ("a.ipynb", b"[]", "it has no cells"),
        ("a.ipynb", b'{"cells": [{"cell_type": "code", "source": [1]}]}', "cell 1 is not text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_names_its_cause(tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(UnleakError, match=cause):
        source.read(tmp_path / name)


def test_a_huge_file_is_refused_unread(tmp_path):
    path = tmp_path / "a.py"
    path.touch()
    os.truncate(path, source.LARGEST_SCRIPT + 1)
    with pytest.raises(UnleakError, match="larger than 4 MiB"):
        source.read(path)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_not_opened(tmp_path):
    os.mkfifo(tmp_path / "a.py")
    with pytest.raises(UnleakError, match="not a regular file"):
        source.read(tmp_path / "a.py")


def test_a_notebook_is_followed_across_cells_and_magics(project):
    setup, loop = LEAK.split("total = 0\n")
    cells = (
        "%pip install torch \\\n  numpy\n!ls\nfiles = !ls\ntorch.cat?\npip install x",
        "%%bash\nfor f in *; do echo $f; done",
        f"%matplotlib inline\n{setup}%time total = 0\nif total:\n    !echo\n",
        "this is ( not Python",
        f"%%time\n{loop}",
    )
    (project / "my notes.ipynb").write_text(notebook(*cells))
    report = check(["."])
    (finding,) = report.findings
    assert (finding.code, finding.function) == ("carried-graph", "cell 6, line 5")
    assert report.sources["my notes.ipynb"].split("\n")[finding.line - 1] == "    total += loss"
    assert finding.evidence[-1] == "unleak run -- jupyter execute 'my notes.ipynb'"
    (skipped,) = report.not_watched
    assert skipped.startswith("my notes.ipynb: cell 5: syntax error at line 1")


def test_a_cell_under_unleaks_own_magic_is_read(project):
    (project / "a.ipynb").write_text(notebook("%load_ext unleak", f"%%unleak\n{LEAK}"))
    assert [finding.function for finding in check(["."]).findings] == ["cell 3, line 8"]


def test_a_modulo_at_the_start_of_a_line_is_not_a_magic(tmp_path):
    (tmp_path / "a.ipynb").write_text(notebook("x = (7\n%size)"))
    assert ast.unparse(source.read(tmp_path / "a.ipynb").tree) == "x = 7 % size"


def test_notebooks_in_other_languages_and_the_old_format(tmp_path):
    path = tmp_path / "a.ipynb"
    path.write_text(notebook("x <- c(1)}", kernelspec={"language": "R"}))
    assert source.read(path).skipped == []
    path.write_text(json.dumps({"worksheets": [{"cells": [{"cell_type": "code", "input": "x"}]}]}))
    assert source.read(path).text == "x\n"


FRAGMENTS = st.sampled_from(
    [*LEAK.splitlines(), "\n", "\r", "\t", " ", "(", '"""', "\\", "%time ", "%%", "!", "?",
     "print ", "async=", "# coding: utf-7\n", "# coding: hex\n", "+2AA-", "\ufeff", "\0", "é"]
)  # fmt: skip
TEXTS = st.lists(FRAGMENTS, max_size=12).map("".join)
VALUES = st.recursive(
    st.none() | st.integers() | TEXTS | st.just("code") | st.just("\ud800"),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["cells", "worksheets", "cell_type", "source"]), inner)
    ),
    max_leaves=8,
)


def assert_read_or_refused(path, data):
    path.write_bytes(data)
    try:
        read = source.read(path)
    except UnleakError as error:
        assert str(error) and "\n" not in str(error)
    else:
        read.text.encode()
        assert all(node.end_lineno <= len(read.lines) for node in read.tree.body)


@quick
@given(st.binary(max_size=40) | st.builds(str.encode, TEXTS, st.sampled_from(["utf-8", "utf-16"])))
def test_any_bytes_are_read_or_refused(tmp_path_factory, data):
    assert_read_or_refused(tmp_path_factory.getbasetemp() / "fuzz.py", data)


@quick
@given(VALUES.map(json.dumps) | st.lists(TEXTS, max_size=4).map(lambda cells: notebook(*cells)))
def test_any_json_is_read_or_refused(tmp_path_factory, text):
    assert_read_or_refused(tmp_path_factory.getbasetemp() / "fuzz.ipynb", text.encode())
