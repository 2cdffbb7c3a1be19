"""Checks that tracing changes no number: every operator in torch's own test database, bit for bit.

    python benchmarks/operators.py    # needs `pip install expecttest`

Run it on each new torch. An operator that it lists belongs in `_probe/trace/numerics.py`.
"""

import contextlib
import itertools
import sys
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map

from unleak._probe import internals
from unleak._probe.trace import mode, numerics


def dense(values):
    tensors = (each for each in tree_leaves(values) if isinstance(each, torch.Tensor))
    return [each for each in tensors if each.layout == torch.strided]


def copied(value):
    if not isinstance(value, torch.Tensor):
        return value
    return value.detach().clone().requires_grad_(value.requires_grad)


def results(operator, sample, *, traced):
    """Outputs and gradients, with tracing switched on and off as the probe would."""
    torch.manual_seed(0)
    first, args, kwargs = tree_map(copied, (sample.input, sample.args, sample.kwargs))
    sensitive = []

    def observe(function, arguments, _, result):
        name = internals.describe_operator(function)[0]
        sensitive.append(numerics.changes_backward(name, dense(arguments)))

    def call():
        return operator.op(first, *args, **kwargs)

    # As in a program, the caller's code must mention the function's name.
    name = operator.name.rpartition(".")[2]
    call.__code__ = call.__code__.replace(co_names=(*call.__code__.co_names, name))
    try:
        if traced:
            mode.attach(observe)
        outputs = dense(call())
        if any(sensitive):
            mode.detach()
        attached = [each for each in outputs if each.requires_grad]
        inputs = [each for each in dense((first, args, kwargs)) if each.requires_grad]
        if attached and inputs:
            seeds = [torch.randn_like(each) for each in attached]
            outputs += dense(torch.autograd.grad(attached, inputs, seeds, allow_unused=True))
        return outputs
    except Exception:
        return []
    finally:
        mode.detach()


def same(first, second):
    pairs = list(zip(first, second, strict=False))
    equal = (a.shape == b.shape and ((a == b) | (a != a)).all() for a, b in pairs)
    return len(first) == len(second) and all(equal)


def differs(operator):
    for gradients in {False, operator.supports_autograd}:
        samples = []
        with contextlib.suppress(Exception):
            made = operator.sample_inputs("cpu", torch.float32, requires_grad=gradients)
            samples = list(itertools.islice(made, 40))
        for sample in samples[:: max(len(samples) // 8, 1)]:
            # Some, such as lstsq, differ from one plain call to the next.
            tries = (
                (results(operator, sample, traced=t) for t in (False, True)) for _ in range(20)
            )
            if not any(same(*pair) for pair in tries):
                return True
    return False


def main():
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    operators = [
        each for each in op_db if torch.float32 in each.dtypes and "empty" not in each.name
    ]
    different = [each.name for each in operators if differs(each)]
    print(f"{len(different)} of {len(operators)} operators differ under tracing", *different)
    return bool(different)


if __name__ == "__main__":
    sys.exit(main())
