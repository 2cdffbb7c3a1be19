"""Whatever happens to the probe, and whatever it meets, the program's result stays the same."""

import textwrap

import pytest

LEAK = """
import torch
from torch import nn
torch.manual_seed(0)
model = nn.Linear(32, 1024)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
kept = []
for step in range(30):
    outputs = model(torch.randn(32, 32))
    optimizer.zero_grad()
    outputs.square().mean().backward()
    optimizer.step()
    kept.append(outputs.detach())
print(repr(outputs.sum().item()))
"""


@pytest.fixture(scope="module")
def plain_output(warm_torch, tmp_path_factory):
    return warm_torch.run(tmp_path_factory.mktemp("plain"), LEAK, watched=False).stdout


def compare(warm_torch, folder, source):
    plain = warm_torch.run(folder, source, watched=False)
    watched = warm_torch.run(folder, source)
    assert plain.status == 0, plain.stderr
    assert (watched.status, watched.stdout, watched.stderr) == (0, plain.stdout, plain.stderr)
    return watched.report


@pytest.mark.parametrize(
    "target",
    [
        "steps.Clock.fire",
        "sampler.Sampler.read",
        "trace.window.Window.observe",
        "trace.tracer.Tracer.on_step",
        "census.roots.gather",
        "gauges.Gauge.read",
        "blame.SizeWatch.gain",
    ],
)
def test_a_fault_switches_the_probe_off_once(target, warm_torch, tmp_path, plain_output):
    sabotage = f"""
        import operator, os, unleak._probe
        del os.environ["UNLEAK_DEBUG"]
        owner, _, name = "{target}".rpartition(".")
        setattr(operator.attrgetter(owner)(unleak._probe), name, divmod)
    """
    ran = warm_torch.run(tmp_path, textwrap.dedent(sabotage) + LEAK)
    assert (ran.status, ran.stdout) == (0, plain_output)
    assert ran.stderr.count("\n") == ran.stderr.count("unleak: switched off") == 1
    assert ran.report.verdict == "inconclusive"


@pytest.mark.parametrize("fate", ["os.abort()", "time.sleep(600)", "1 / 0"])
def test_a_census_that_crashes_or_hangs(fate, warm_torch, tmp_path, plain_output):
    sabotage = f"""
        import os, resource, time
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        from unleak._probe.census import survey
        survey.Survey.compare = lambda self: {fate}
    """
    ran = warm_torch.run(tmp_path, textwrap.dedent(sabotage) + LEAK)
    assert (ran.status, ran.stdout, ran.stderr) == (0, plain_output, "")
    assert ran.report.verdict == "inconclusive"
    assert any("census" in text for text in ran.report.not_watched)


def test_without_fork_or_proc_it_still_diagnoses(warm_torch, tmp_path, plain_output):
    setup = """
        import os
        from unleak._probe import counters
        del os.fork
        counters._mallinfo, counters._read = None, lambda path: b""
    """
    ran = warm_torch.run(tmp_path, textwrap.dedent(setup) + LEAK)
    assert (ran.status, ran.stdout, ran.stderr) == (0, plain_output, "")
    (finding,) = ran.findings("error")
    assert (finding.holder, finding.bytes_per_step) == ("kept", 131072)
    assert finding.source == "kept.append(outputs.detach())"


@pytest.mark.parametrize("setup", ["", "import os; del os.fork"])
def test_a_graph_200_000_nodes_deep_is_freed_without_a_crash(setup, warm_torch, tmp_path):
    source = f"""
        {setup or "pass"}
        import torch
        model, total = torch.nn.Linear(1, 1), 0
        for _ in range(100):
            for value in model(torch.ones(2000, 1)).unbind():
                total = total + value
        del total, value
        print("freed")
    """
    ran = warm_torch.run(tmp_path, source)
    assert (ran.status, ran.stdout) == (0, "freed\n")
    assert setup or ran.findings("error")[0].holder == "total"


def test_none_of_the_programs_methods_are_called(warm_torch, tmp_path):
    touchy = """
        import os, torch
        def tell(*_):
            os.write(1, b"called\\n")
            raise RuntimeError
        class Touchy:
            __getattr__ = __eq__ = __repr__ = __len__ = __bool__ = __iter__ = __sizeof__ = tell
            __class__ = __dict__ = property(tell)
            __hash__ = object.__hash__
        class TouchyList(list):
            __len__ = __iter__ = __getitem__ = tell
        class TouchyTensor(torch.Tensor):
            __torch_function__ = classmethod(tell)
        class Finalized:
            def __del__(self):
                os.write(1, b"finalized\\n")
        things = [Touchy(), TouchyList([1, torch.ones(2)]), {Touchy(): torch.ones(2)}]
        things += [torch.ones(3).as_subclass(TouchyTensor), Finalized()]
    """
    report = compare(warm_torch, tmp_path, textwrap.dedent(touchy) + LEAK + "del things\n")
    assert report.findings[0].holder == "kept"


def test_unusual_tensors_and_transforms(warm_torch, tmp_path):
    source = """
        import warnings, torch
        warnings.simplefilter("ignore")
        torch.manual_seed(0)
        model, kept = torch.nn.Linear(4, 4), []
        for _ in range(12):
            dense = model(torch.randn(4, 4))
            odd = [
                dense.to_sparse(),
                dense.detach().to_sparse_csr(),
                dense.detach().to_mkldnn(),
                dense.to("meta"),
                torch.nested.as_nested_tensor([dense[:1], dense[:3]]),
                torch.nested.as_nested_tensor([dense[:1], dense[:3]], layout=torch.jagged),
                torch.quantize_per_tensor(dense.detach(), 0.1, 0, torch.qint8),
                torch.complex(dense, dense).conj(),
            ]
            kept.append(odd)
            slopes = torch.func.vmap(torch.func.grad(lambda row: model(row).sum()))(dense)
            print(repr(slopes.sum().item()), repr(torch.sparse.sum(odd[0]).item()))
    """
    assert compare(warm_torch, tmp_path, source).findings[0].holder == "kept"


def test_traced_steps_give_the_same_bits(warm_torch, tmp_path):
    source = """
        import hashlib, torch
        from torch import nn
        torch.manual_seed(0)
        layers = [nn.LSTM(16, 16, 2), nn.GRU(16, 16), nn.Conv1d(9, 9, 3, padding=1), nn.Dropout()]
        encoder = nn.TransformerEncoderLayer(16, 2, batch_first=True)
        for step in range(2):
            inputs = hidden = torch.randn(5, 9, 16, requires_grad=True)
            for layer in layers:
                hidden = layer(hidden)
                hidden = hidden[0] if isinstance(hidden, tuple) else hidden
            hidden = encoder.train()(hidden)
            (hidden.prod(1).sum() if step else hidden.square().mean()).backward()
            with torch.no_grad():
                results = [encoder.eval()(hidden), torch.linalg.svdvals(hidden), inputs.grad]
                results.append(torch.linalg.eigvalsh(hidden @ hidden.mT))
            print([hashlib.sha1(each.numpy().tobytes()).hexdigest() for each in results])
    """
    assert compare(warm_torch, tmp_path, source).peak.bytes > 0


def test_a_signal_handlers_exception_reaches_the_program(warm_torch, tmp_path):
    source = """
        import os, signal, torch
        from unleak._probe.census import survey
        def ring(*_):
            raise TimeoutError
        signal.signal(signal.SIGUSR1, ring)
        survey.Survey.compare = lambda self: os.kill(os.getppid(), signal.SIGUSR1)
        model = torch.nn.Linear(1, 1)
        try:
            for _ in range(10):
                model(torch.ones(1))
        except TimeoutError:
            print("caught")
    """
    ran = warm_torch.run(tmp_path, source)
    assert (ran.stdout, ran.stderr) == ("caught\n", "")


def test_the_programs_own_modes_and_compiled_modules_work(warm_torch, tmp_path):
    source = """
        import torch
        from torch.utils.flop_counter import FlopCounterMode
        class Block(torch.nn.Linear):
            def __call__(self, *args):
                return super().__call__(*args)
        model, graphs = torch.nn.Sequential(Block(4, 4)), []
        def backend(graph, inputs):
            graphs.append(graph)
            return graph
        compiled = torch.compile(model, backend=backend, fullgraph=True)
        for _ in range(8):
            compiled(torch.ones(2, 4)).sum().backward()
            with FlopCounterMode(display=False) as counter:
                model(torch.ones(2, 4))
            print(counter.get_total_flops(), len(graphs))
    """
    assert compare(warm_torch, tmp_path, source).verdict == "no-leak"


def test_tracing_ends_even_if_no_further_step_comes(warm_torch, tmp_path):
    source = """
        import sys, torch
        total = torch.nn.Linear(1, 1)(torch.ones(1)).detach()
        for _ in range(25_000):
            total = torch.add(total, 1)
        print(torch._C._len_torch_dispatch_stack(), sys.getprofile())
    """
    assert warm_torch.run(tmp_path, source).stdout == "0 None\n"


def test_a_module_called_inside_a_custom_operator(warm_torch, tmp_path):
    source = """
        import torch
        inner = torch.nn.Linear(4, 4)
        @torch.library.custom_op("test::inner", mutates_args=())
        def call_inner(x: torch.Tensor) -> torch.Tensor:
            return inner(x)
        outer = torch.nn.Linear(4, 4)
        with torch.no_grad():
            for _ in range(120):
                call_inner(outer(torch.ones(4)))
        print(torch._C._len_torch_dispatch_stack())
    """
    assert compare(warm_torch, tmp_path, source).steps == 120


def test_a_model_is_exported_while_operators_are_still_traced(warm_torch, tmp_path):
    source = """
        import copy, io, warnings, torch
        warnings.simplefilter("ignore")
        torch.manual_seed(0)
        model, x = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.GELU()), torch.ones(2, 4)
        for _ in range(6):
            model(x).sum().backward()
        torch.save(copy.deepcopy(model), io.BytesIO())
        print(torch.jit.trace(model, x).code, torch.jit.script(model)(x))
        print(torch.fx.symbolic_trace(model).code, torch.export.export(model, (x,)).graph)
    """
    assert compare(warm_torch, tmp_path, source).verdict == "no-leak"


def test_a_chain_too_long_to_walk_is_still_named(warm_torch, tmp_path):
    source = """
        import torch
        from unleak._probe.census.survey import Order
        Order.__init__.__defaults__ = (*Order.__init__.__defaults__[:-1], 0.002)
        rnn, state = torch.nn.GRU(8, 64), None
        for _ in range(20):
            outputs, state = rnn(torch.randn(300, 16, 8), state)
            loss = outputs.mean()
    """
    (finding,) = warm_torch.run(tmp_path, source).findings("error")
    assert (finding.code, finding.holder, finding.line) == ("carried-graph", "state", 6)
    assert "too large to walk" in finding.evidence[-1]
