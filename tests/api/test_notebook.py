"""The extension on a real kernel, in one sitting, as each start of a kernel imports torch."""

import sys
from dataclasses import dataclass, field

import pytest
from api_pages import assert_shows, blocks
from jupyter_client import KernelManager
from support import environment


@dataclass
class Cell:
    number: int = 0
    text: str = ""
    html: str = ""
    value: str | None = None
    error: str | None = None
    traceback: list = field(default_factory=list)

    def take(self, message):
        content = message["content"]
        data = content.get("data", {})
        if message["msg_type"] == "execute_result":
            self.value = data["text/plain"]
        else:
            self.text += content.get("text") or data.get("text/plain", "")
            self.html += data.get("text/html", "")
        self.traceback += content.get("traceback", [])


@pytest.fixture
def run(tmp_path):
    manager = KernelManager(transport="ipc", ip=str(tmp_path / "k"))
    manager.connection_file = str(tmp_path / "kernel.json")
    # This Python, whichever kernels the developer has installed.
    manager.kernel_spec.argv = [sys.executable, "-m", "ipykernel", "-f", "{connection_file}"]
    manager.start_kernel(cwd=str(tmp_path), env=environment(IPYTHONDIR=str(tmp_path / "ipython")))
    client = manager.blocking_client()
    client.start_channels()

    def run(code):
        cell = Cell()
        reply = client.execute_interactive(code, output_hook=cell.take, timeout=240)["content"]
        cell.number, cell.error = reply["execution_count"], reply.get("ename")
        return cell

    try:
        client.wait_for_ready(120)
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_a_sitting_at_a_notebook(run):
    for part in (the_docs_page, releasing, watching_cells, misuse):
        part(run)


def the_docs_page(run):
    cells = [run(block) for block in blocks("notebooks.md", "python")]
    assert [cell.error for cell in cells] == [None, None, "OutOfMemoryError", None, None]
    assert_shows("notebooks.md", "\n".join(cell.text for cell in cells))
    assert "error[stored-graph]" in cells[1].html
    assert "<iframe" in cells[1].html
    assert "sys.last_traceback" in cells[3].html


def releasing(run):
    run("import unleak, weakref")
    failing = "def fail():\n  global alive\n  x = torch.ones(9)\n  alive = weakref.ref(x)\n  1/0"
    run(f"{failing}\nfail()")
    assert run("print(alive() is None)").text == "False\n"
    run("%unleak release")
    # The loop's `_` is the user's own, and stays.
    assert run("print(alive() is None, _)\ndel _").text == "True 19\n"

    shown = run("big = torch.zeros(1 << 22)\nalive = weakref.ref(big)\nbig")
    answer = run("print(sorted(each.holder for each in unleak.why(big).holders))")
    assert answer.text == f"['Out[{shown.number}]', '_', 'big']\n"
    assert "16 MiB      big\n" in run("%unleak holders").text
    listed = run("del big\n%unleak holders").text
    assert "16 MiB      Out\n" in listed
    assert "%unleak release" in " ".join(listed.split())
    run("%unleak release")
    assert run("print(alive() is None)").text == "True\n"
    assert run("unleak.holders()").value.startswith("holders: largest first")
    assert run("type(_).__name__").value == "'Holders'"


def watching_cells(run):
    defining = run("kept = []\n\ndef remember(value):\n    kept.append(value)")
    loop = "for _ in range(10):\n    remember(model(torch.randn(128, 64)))\n"
    cell = run(f"%%unleak\n\n\n{loop}len(kept)")
    assert f"In[{defining.number}]:4 in remember" in cell.text
    assert f"loop      In[{cell.number}]:4\n" in cell.text
    assert cell.value == "10"

    cell = run("%%unleak\nloss = model(batch).exp().sum()\nloss.backward()\nloss.backward()")
    assert cell.error == "RuntimeError"
    assert "error[second-backward]" in cell.text
    assert f"In[{cell.number}]:4\n" in cell.text

    cell = run("%%unleak\nfor _ in range(10):\n    model(batch).sum().backward()")
    assert "no-leak: No leak in 10 steps." in cell.text


def misuse(run):
    assert run("%%unleak\nfor").error == "SyntaxError"
    cell = run("%%unleak\nmisspelled")
    assert (cell.error, cell.text) == ("NameError", "")
    for code in ("%unleak", "%unleak holder", "%%unleak --steps 3\npass"):
        assert "UsageError: write `%unleak holders`" in run(code).text
