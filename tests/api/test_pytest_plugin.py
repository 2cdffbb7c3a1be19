"""The marker and the flag, in real runs of pytest. Each run imports torch, so there are few."""

import re
from xml.etree import ElementTree

from api_pages import assert_shows, blocks
from support import python, write

MARKED = """
    import logging, unittest
    import pytest, torch
    import unleak

    KEPT = []

    @pytest.fixture
    def model():
        return torch.nn.Linear(8, 8)

    @pytest.fixture
    def large():
        return torch.zeros(1 << 20)

    @pytest.mark.unleak(calls=8)
    def test_logging_a_tensor_is_no_leak(model, caplog):
        loss = model(torch.ones(4096, 8)).exp().sum()
        logging.warning("loss %s", loss)
        assert len(caplog.records) == 1

    @pytest.mark.unleak(calls=8)
    def test_hook_on_a_fixture(model):
        model.register_forward_hook(lambda *args: None)
        model(torch.ones(8))

    @pytest.mark.unleak(peak=4096, calls=0)
    def test_peak_leaves_out_fixtures_and_views(large):
        large[:10].add_(1)
        for _ in range(5):
            torch.ones(1024)

    @pytest.mark.unleak(peak=4096, calls=0)
    def test_peak_is_exact():
        with unleak.watch(), torch.inference_mode():
            torch.ones(1025)

    @pytest.mark.unleak
    def test_own_failure():
        assert 1 == 2

    @pytest.mark.unleak
    def test_cannot_repeat(tmp_path):
        (tmp_path / "once").mkdir()

    @pytest.mark.unleak(peek="1M")
    def test_misspelled():
        pass

    @pytest.mark.unleak(peak="a lot")
    def test_not_a_size():
        pass

    class TestCase(unittest.TestCase):
        @pytest.mark.unleak(calls=8)
        def test_unittest(self):
            KEPT.append(torch.ones(3))
"""
OUTCOMES = {
    "test_logging_a_tensor_is_no_leak": None,
    "test_hook_on_a_fixture": "error[repeated-hook]",
    "test_peak_leaves_out_fixtures_and_views": None,
    "test_peak_is_exact": "took 4,100 bytes at once on cpu, over its peak of 4,096 bytes",
    "test_own_failure": "assert 1 == 2",
    "test_cannot_repeat": "FileExistsError",
    "test_misspelled": "@pytest.mark.unleak: peek is not an option",
    "test_not_a_size": "peak='a lot' is not a size",
    "test_unittest": "tensors pile up in test_marked.KEPT",
}
LEAVING = """
    import json
    import pytest, torch

    @pytest.fixture(scope="module")
    def shared():
        return torch.nn.Linear(16, 16, bias=False)

    @pytest.fixture
    def own():
        return torch.zeros(1000)

    def test_tidy(shared, own):
        cycle = [torch.zeros(1000)]
        cycle.append(cycle)

    def test_adds_to_a_fixture(shared):
        shared(torch.ones(16)).sum().backward()

    def test_tidy_afterwards(shared):
        pass

    def test_library():
        json.stash = [torch.zeros(512)]

    def test_hook_cycle():
        hidden = torch.ones(768, requires_grad=True)
        output = hidden * 2
        output.grad_fn.register_prehook(lambda gradients: output)

    def test_fails():
        kept = torch.zeros(1000)
        assert kept.sum()

    class TestClass:
        def test_attribute(self):
            self.result = torch.zeros(1024)
"""


def run_pytest(folder, *options):
    options += ("--strict-markers", "--junitxml=out.xml", "-p", "no:hypothesispytest")
    done = python("-m", "pytest", *options, cwd=folder)
    cases = ElementTree.parse(folder / "out.xml").iter("testcase")
    return done.stdout, {case.get("name"): case.findtext("failure") for case in cases}


def test_the_marker(tmp_path):
    write(tmp_path, MARKED, "test_marked.py")
    output, failures = run_pytest(tmp_path)
    assert failures.keys() == OUTCOMES.keys(), output
    for name, expected in OUTCOMES.items():
        assert expected in (failures[name] or "") if expected else failures[name] is None, output
    assert "repeats it, and run 2 failed" in output


def test_leftovers(tmp_path):
    write(tmp_path, LEAVING, "test_leaving.py")
    output, _ = run_pytest(tmp_path, "--unleak-leftovers")
    listed = re.findall(r"^test_leaving.py::(\S+) left .*\n +(\d+ KiB)  (.*)", output, re.M)
    assert listed == [
        ("test_hook_cycle", "6 KiB", "no variable (native code, or a cycle through a graph)"),
        ("TestClass::test_attribute", "4 KiB", "TestClass.result"),
        ("test_library", "2 KiB", "json.stash"),
        ("test_adds_to_a_fixture", "1 KiB", "shared.weight"),
    ], output
    assert output.count(" left ") == len(listed) + 1


def test_the_docs_page_under_xdist(tmp_path):
    for block in blocks("pytest.md", "python"):
        write(tmp_path, block, block.partition("\n")[0].removeprefix("# "))
    output, failures = run_pytest(tmp_path, "-n", "1", "--unleak-leftovers")
    failed = {name for name, failure in failures.items() if failure}
    assert (len(failures), failed) == (4, {"test_large_batch", "test_remembering"}), output
    assert_shows("pytest.md", output)


def test_an_unused_plugin_loads_nothing(tmp_path):
    source = """
        import sys

        def test_modules():
            assert not {"torch", "rich", "psutil"} & sys.modules.keys()
            assert {name for name in sys.modules if name.startswith("unleak")} == {
                "unleak", "unleak._version", "unleak._api", "unleak._api.pytest_plugin"
            }
    """
    write(tmp_path, source, "test_light.py")
    output, failures = run_pytest(tmp_path)
    assert failures == {"test_modules": None}, output
