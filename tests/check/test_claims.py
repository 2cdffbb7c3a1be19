"""What the findings say about PyTorch is true of the installed one."""

from support import python

CLAIMS = """
import warnings, weakref, torch
from torch.autograd import Variable

layer = torch.nn.Linear(2, 2)
out = layer(torch.ones(2))
print("Variable cuts the graph", Variable(out).grad_fn is None)
with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    print("volatile does nothing", layer(Variable(torch.ones(2), volatile=True)).requires_grad)
try:
    out.sum().data[0]
except IndexError:
    print("data[0] raises", True)

total = torch.zeros(())
with torch.no_grad():
    total += out.sum()
print("a sum under no_grad has no graph", total.grad_fn is None)
print("eval keeps gradients on", layer.eval()(torch.ones(2)).requires_grad)

def hooked():
    hidden = layer(torch.ones(2))
    hidden.register_hook(lambda grad: grad * hidden)
    return weakref.ref(hidden)
print("a hook keeps its own tensor", hooked()() is not None)

class Exp(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.result = x.exp()
        return ctx.result
print("ctx keeps its own output", weakref.ref(Exp.apply(out))() is not None)

layer.weight.detach_()
layer(torch.ones(2)).sum().backward()
print("a detached weight gets no gradient", layer.weight.grad is None)
"""


def test_claims_hold():
    done = python("-c", CLAIMS)
    claims = done.stdout.splitlines()
    assert len(claims) == CLAIMS.count("print("), done.stderr
    assert [claim for claim in claims if not claim.endswith("True")] == []
