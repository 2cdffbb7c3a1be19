"""What tensor operations do to the autograd graph."""

from __future__ import annotations

import ast

from . import vocabulary as words
from .machine import Call, Machine
from .trace import Backward, Node
from .values import Attached, Const, Container, External, Value, leaves, plain, truth


def operate(m: Machine, op: str, call: Call) -> Value:
    """A torch function, or a method with its tensor as the first argument."""
    inputs = call.everything
    if op in words.TO_PYTHON or not inputs:
        return plain(*inputs[:1])
    first = inputs[0]
    if op in words.FACTORIES:
        return _make(m, op, call)
    to_integers = op in ("to", "type") and _to_integers(inputs)
    if op in ("detach", "numpy") or op in words.NOT_DIFFERENTIABLE or to_integers:
        return without_graph(op, first)
    result = m.derive(op, inputs[:1] if op in words.CONVERSIONS else inputs)
    result.tensor = True
    result.bulky = result.bulky and op not in words.REDUCTIONS and not op.endswith("loss")
    # From a GPU, `.cpu()` makes a copy.
    on_host = op == "cpu" and "cuda" not in m.context.scope.source.text
    result.sliver = first.sliver and (op in words.KEEP_STORAGE or on_host)
    return result


def without_graph(op: str, source: Value) -> Value:
    result = plain(source)
    result.op, result.tensor = op, True
    result.bulky = source.bulky and op not in words.REDUCTIONS
    result.sliver = source.sliver and op in words.KEEP_STORAGE
    return result


def method(m: Machine, tensor: Value, name: str, call: Call) -> Value:
    if name == "requires_grad_":
        require_grad(m, tensor, call.argument(0, "requires_grad") or Const(True), call.node)
        return tensor
    if name == "detach_":
        m.note("detach-in-place", call.node, tensor)
        _cut_in_place(tensor)
        return tensor
    with_tensor = Call(call.node, [tensor, *call.args], call.keywords, call.spread)
    if not name.endswith("_"):
        return operate(m, name, with_tensor)
    if name in words.OVERWRITES and not tensor.tracks:
        return tensor
    receiver = _receiver(call.node)
    return update(m, receiver, tensor, operate(m, name[:-1], with_tensor), call.node)


def update(m: Machine, target: ast.expr | None, old: Value, new: Value, statement: Node) -> Value:
    """An in-place change, treated as giving the variable a new value."""
    if not m.grad or old.role == "parameter":
        return old
    old.may_depend_on(new)
    is_variable = isinstance(target, ast.Name) or (
        isinstance(target, ast.Attribute) and target.attr not in ("data", "grad")
    )
    if target is not None and is_variable:
        m.assign(target, new, statement)
    return new


def attribute(m: Machine, tensor: Value, node: ast.Attribute) -> Value | None:
    """None for an attribute that says nothing about being a tensor."""
    name = node.attr
    if name in words.DESCRIPTIONS:
        return plain()
    if name == "grad":
        return without_graph(name, Value())
    if name == "indices" or (name == "data" and (tensor.tensor or tensor.op)):
        result = without_graph(name, tensor)
        if name == "data":
            m.note("cut", node, result, tensor)
        return result
    return part(m, tensor, name=name) if is_result(tensor) else None


def may_be_tensor(value: Value) -> bool:
    return type(value) is Value and value.role in ("", "parameter", "weights")


def is_result(value: Value) -> bool:
    return value.op not in ("", "unknown")


def part(m: Machine, whole: Value, position: int | None = None, name: str = "") -> Value:
    """An item, a slice or a field of a result."""
    if whole.op in words.WITH_INDICES and position == 1:
        return without_graph("indices", whole)
    # An unseen function may return counts and floats beside its tensors.
    doubtful = whole.guessed and position != 0 and name and not words.OUTPUT_NAME.search(name)
    if doubtful or not (is_result(whole) or whole.tensor):
        result = m.opaque([whole])
        result.tracks, result.name = whole.tracks, name
    else:
        result = m.derive("part", [whole])
    result.bulky, result.workers, result.picked = whole.bulky, whole.workers, whole.picked
    return result


def require_grad(m: Machine, target: Value, wanted: Value, node: Node) -> None:
    if target.role in ("module", "weights", "parameter") or (target.owner and not target.op):
        # Anything but a plain True may freeze it.
        frozen = truth(wanted) is not True
        subject(target).frozen = frozen
        if target.role == "parameter":
            target.tracks = not frozen
    elif truth(wanted):
        if not target.tracks:
            target.parents = ()
        target.tracks, target.tensor, target.attached = True, True, Attached.CERTAIN
        m.note("needs-grad", node, target)


def subject(value: Value) -> Value:
    """What is done to `module.parameters()` is done to the module."""
    return value.owner if value.role == "weights" and value.owner else value


def parameter(needs_grad: Value | None) -> Value:
    result = Value()
    result.role, result.tensor = "parameter", True
    result.tracks = needs_grad is None or truth(needs_grad) is True
    if result.tracks:
        result.attached = Attached.CERTAIN
    return result


def weights_attachment(module: Value) -> Attached:
    """Whether what is computed from the module's weights has a graph."""
    return Attached.UNKNOWN if any(each.frozen for each in module.owners()) else Attached.LIKELY


def backward(m: Machine, outputs: Value, call: Call, trains: bool = True) -> None:
    retains = truth(call.keywords.get("retain_graph") or call.keywords.get("retain_variables"))
    kept = trains and bool(retains) and not may_create_graph(call)
    roots = leaves(outputs) if type(outputs) is Value else [m.gather(outputs)]
    m.trace.backwards.append(Backward(m.site(call.node), roots, kept))
    for loop in m.context.loops:
        loop.computes = loop.differentiates = True
        loop.trains |= trains


def may_create_graph(call: Call) -> bool:
    return truth(call.keywords.get("create_graph", Const(False))) is not False


def _make(m: Machine, op: str, call: Call) -> Value:
    result = plain()
    result.op, result.tensor = op, True
    first = call.argument(0)
    sizes = first.items if isinstance(first, Container) else call.args
    result.bulky = op in ("rand", "randn") and len(sizes) > 1
    if op in ("tensor", "Tensor", "FloatTensor") and call.args:
        m.note("cut", call.node, result, m.derive("read", call.args[:1]))
    if "requires_grad" in call.keywords:
        require_grad(m, result, call.keywords["requires_grad"], call.node)
    return result


def _to_integers(inputs: list[Value]) -> bool:
    return any(isinstance(v, External) and words.INTEGER_TYPE.search(v.name) for v in inputs)


def _cut_in_place(tensor: Value) -> None:
    """Also cuts what it stands for, since `for h in state: h.detach_()` cuts `state`."""
    pending = [tensor]
    while pending:
        value = pending.pop()
        if value.tracks and value.role != "parameter":
            value.tracks = False
            value.others += value.parents
            if value.op in ("part", "read", "either"):
                pending += value.parents


def _receiver(node: Node) -> ast.expr | None:
    """`total` in `total.mul_(a).add_(b)`."""
    while isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        if not node.func.attr.endswith("_"):
            return None
        node = node.func.value
    return node if isinstance(node, ast.expr) else None
