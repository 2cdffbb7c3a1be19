import pytest
from repair.spelling import attempts, first, tidy


def test_an_evaluation_function_is_decorated_innermost():
    source = """
        import torch as th
        class Trainer:
            @timed
            def validate(self):
                self.model.eval()
                y = self.model(x)  #!
                self.model.train()
        def train():
            loss.backward()
    """
    assert "    @timed\n    @th.no_grad()\n    def validate" in first(source, "no-grad")


def test_a_function_that_starts_a_trainer_is_not_decorated():
    source = """
        import torch
        class Trainer:
            def train(self):
                loss.backward()
        def run():
            trainer.train()
            y = model(x)  #!
    """
    assert "    with torch.no_grad():\n        y = model(x)\n" in first(source, "no-grad")


def test_a_function_that_trains_gets_a_block_and_torch_is_imported():
    source = """
        import os
        from torch import nn
        def run():
            step()
            # held out
            y = model(  #!
                x,
            )
        def step():
            loss.backward()
    """
    assert first(source, "no-grad") == tidy("""
        import os
        import torch
        from torch import nn
        def run():
            step()
            # held out
            with torch.no_grad():
                y = model(
                    x,
                )
        def step():
            loss.backward()
    """)


def test_neighbouring_buffer_updates_share_one_block():
    source = """
        import torch
        def update(self, x):
            self.mean.lerp_(x.mean(0), 0.1)  #!
            self.var = 0.9 * self.var + x.var(0)  #!
            return x * self.gain
    """
    assert first(source, "no-grad") == tidy("""
        import torch
        def update(self, x):
            with torch.no_grad():
                self.mean.lerp_(x.mean(0), 0.1)
                self.var = 0.9 * self.var + x.var(0)
            return x * self.gain
    """)


def test_a_function_for_both_phases_follows_its_own_flag():
    source = """
        import torch
        def epoch(training):
            for x in data:
                loss = model(x)  #!
                if training:
                    loss.backward()
    """
    assert "with torch.set_grad_enabled(training):\n" in first(source, "no-grad")


def test_a_function_that_training_shares_is_switched_off_in_its_caller():
    source = """
        import torch
        def loss_on(x):
            return model(x).mean()  #!
        def train():
            loss_on(x).backward()
        def evaluate():
            for x in data:  #loop
                losses.append(loss_on(x))
    """
    safe = attempts(source, "no-grad", safe_only=True)
    assert "@torch.no_grad()\ndef evaluate" in safe[0]
    assert all("def loss_on(x):\n    return" in text for text in safe)


@pytest.mark.parametrize(
    "source",
    [
        "model(x).backward()  #!",
        "with torch.no_grad():\n    y = model(x)  #!",
        "def forward(x):\n    yield model(x)  #!",
        "y = x  #!",
    ],
)
def test_no_grad_is_refused_where_it_would_be_wrong_or_idle(source):
    assert attempts(source, "no-grad") == []


@pytest.mark.parametrize(
    ("call", "edited"),
    [
        ("loss.backward(retain_graph=True)", "loss.backward()\n"),
        ("loss.backward(g, True)", "loss.backward(g)\n"),
        ("backward(loss, retain_graph=True, inputs=w)", "backward(loss, inputs=w)\n"),
        ("loss.backward(\n    g,\n    retain_graph=True,\n)", "loss.backward(\n    g,\n)\n"),
        ("loss.backward(\n g,  # why\n retain_graph=True\n)", "loss.backward(\n g,  # why\n)\n"),
        ("loss.backward(\n    retain_graph=True\n)", "loss.backward()\n"),
        ("loss.backward(retain_graph=False)", None),
        ("loss.backward()", None),
    ],
)
def test_retain_graph_is_dropped(call, edited):
    assert first(f"{call}  #!", "drop-retain-graph") == edited


def slice_writes(header, write, ending="return out"):
    source = f"""
        import torch
        def forward(xs):
            out = torch.zeros(5, 4)
            for {header}:
                {write}  #!
            {ending}
    """
    return first(source, "collect-and-stack", "out")


def test_slice_writes_are_collected_and_stacked():
    assert slice_writes("t, x in enumerate(xs)", "out[t] = f(x)") == tidy("""
        import torch
        def forward(xs):
            out = []
            for x in xs:
                out.append(f(x))
            return torch.stack(out)
    """)


def test_a_counter_that_the_loop_still_needs_is_kept():
    edited = slice_writes("t, x in enumerate(xs)", "out[start:end] = f(x, t)")
    assert "for t, x in enumerate(xs):\n        out.append(f(x, t))\n" in edited


@pytest.mark.parametrize(
    ("header", "write", "joined"),
    [
        ("t in range(n)", "out[:, t, :] = y", "torch.stack(out, dim=1)"),
        ("t in range(0, n)", "out[..., t] = y", "torch.stack(out, dim=-1)"),
        ("t in reversed(range(n))", "out[t] = y", "torch.stack(out[::-1])"),
        ("t in range(1, n)", "out[t] = y", "torch.stack([torch.zeros_like(out[0]), *out])"),
        ("t in range(0, n, k)", "out[:, t : t + k] = y", "torch.cat(out, dim=1)"),
    ],
)
def test_the_join_matches_the_index(header, write, joined):
    edited = slice_writes(header, write, "return head(out)")
    assert edited.endswith(f"    out = {joined}\n    return head(out)\n")


@pytest.mark.parametrize(
    ("header", "write"),
    [
        ("t in order", "out[t] = y"),
        ("t in range(n)", "out[t, j] = y"),
        ("t in range(n)", "out[2 * t] = y"),
        ("t in range(n)", "out[t] = f(out[:t])"),
        ("t in range(n)", "if ok: out[t] = y"),
    ],
)
def test_writes_that_a_list_cannot_replace_are_left(header, write):
    assert slice_writes(header, write) is None


ENDLESS = "itertools.chain.from_iterable(itertools.repeat(loader))"


@pytest.mark.parametrize(
    ("source", "edited"),
    [
        ("import itertools\nb = itertools.cycle(loader)", f"import itertools\nb = {ENDLESS}"),
        (
            "from itertools import cycle\nb = cycle(iter(loader))",
            f"import itertools\nb = {ENDLESS}",
        ),
        (
            "from itertools import islice, cycle\nfor x in islice(cycle(loader), 9): pass",
            f"import itertools\nfrom itertools import islice\nfor x in islice({ENDLESS}, 9): pass",
        ),
        (
            "import itertools\nb = zip(other, itertools.cycle(loader))",
            f"import itertools\nb = zip(other, itertools.chain(iter(loader), {ENDLESS}))",
        ),
        (
            "import itertools as it\nb = it.cycle(zip(a, c))",
            "import itertools as it\nb = (batch for _ in it.count() for batch in zip(a, c))",
        ),
    ],
)
def test_a_loader_is_read_again(source, edited):
    assert first(f"{source}  #!", "reiterate-loader") == f"{edited}\n"


@pytest.mark.parametrize(
    "source", ["import itertools\ni = iter(loader)\nb = itertools.cycle(i)", "b = cycle(loader)"]
)
def test_a_spent_iterator_or_a_home_made_cycle_is_left(source):
    assert first(f"{source}  #!", "reiterate-loader") is None


def test_tensors_on_ctx_are_saved_together():
    source = """
        class Exp(Function):
            def forward(ctx, x):
                ctx.x = x  #!
                y = x.exp()
                ctx.y = y  #!
                return y
            def backward(ctx, grad):
                result = ctx.y
                return grad * result * ctx.x
    """
    assert first(source, "save-for-backward") == tidy("""
        class Exp(Function):
            def forward(ctx, x):
                y = x.exp()
                ctx.save_for_backward(x, y)
                return y
            def backward(ctx, grad):
                x, result = ctx.saved_tensors
                return grad * result * x
    """)


def test_a_tensor_joins_those_already_saved():
    source = """
        class Exp(Function):
            def forward(ctx, x):
                ctx.save_for_backward(x)
                ctx.y = x.exp()  #!
            def backward(ctx, grad):
                (x,) = ctx.saved_tensors
                return grad * ctx.y
    """
    assert first(source, "save-for-backward") == tidy("""
        class Exp(Function):
            def forward(ctx, x):
                ctx.save_for_backward(x, x.exp())
            def backward(ctx, grad):
                x, y = ctx.saved_tensors
                return grad * y
    """)


def test_a_result_that_forward_returns_from_ctx_gets_a_variable():
    source = """
        class Exp(Function):
            def forward(ctx, x):
                ctx.out = x.exp()  #!
                return ctx.out
            def backward(ctx, grad):
                return grad * ctx.out
    """
    assert first(source, "save-for-backward") == tidy("""
        class Exp(Function):
            def forward(ctx, x):
                out = x.exp()
                ctx.save_for_backward(out)
                return out
            def backward(ctx, grad):
                (out,) = ctx.saved_tensors
                return grad * out
    """)
