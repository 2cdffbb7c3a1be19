"""Following a fix to the letter must give working code."""

import pytest
from support import write

from unleak._check.checker import check

TRAIN = """
import torch
rnn, state = torch.nn.{layer}(2, 2), None
for step in range(100):
    out, state = rnn(torch.randn(1, 2), state)
    out.sum().backward(retain_graph=True)
"""
BY_HAND = """
import torch
w = torch.randn(8, requires_grad=True)
for step in range(100):
    w = w - torch.autograd.grad(w.pow(2).sum(), w)[0]
"""
PREDICT = """
import torch
model, kept = torch.nn.Linear(2, 2), []
for step in range(100):
    kept.append(model(torch.randn(2)))
"""
CYCLED = """
import itertools, torch
streams = list(map(itertools.cycle, [torch.utils.data.DataLoader([])]))
"""
TRAINED = """
import torch
from torch.autograd import Variable
model = torch.nn.Linear(2, 2)
optimizer = torch.optim.SGD(model.parameters())
kept, total, table = [], 0, torch.zeros(100)
for step in range(100):
    out = model(torch.randn(2))
    policy = torch.distributions.Categorical(logits=out)
    {}
    out.sum().backward()
"""


@pytest.mark.parametrize(
    ("program", "advice"),
    [
        (TRAIN.format(layer="GRU"), "state = state.detach(). Then remove retain_graph=True from"),
        (TRAIN.format(layer="LSTM"), "state = tuple(t.detach() for t in state)."),
        (BY_HAND, "w = w.detach().requires_grad_()"),
        (PREDICT, "Put `with torch.no_grad():` around the loop at line 3"),
        (TRAINED.format("total += out.loss"), "Use out.loss.detach() here"),
        (TRAINED.format("table[step] = out[0]"), "Use out[0].detach() here"),
        (TRAINED.format("kept.append(policy.entropy())"), "Store policy.entropy().detach()"),
        (
            TRAINED.format("out = Variable(out.data, requires_grad=True)"),
            "in place of Variable(out.data, requires_grad=True).",
        ),
        (CYCLED, "itertools.repeat(loader)"),
    ],
    ids=["GRU", "LSTM", "by hand", "prediction", "field", "table", "policy", "re-wrap", "map"],
)
def test_the_fix_suits_the_value(project, program, advice):
    write(project, program)
    (finding,) = (each for each in check(["."]).findings if each.severity != "note")
    assert advice in finding.fix.summary
