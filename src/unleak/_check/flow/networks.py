"""Modules: making them, calling them, freezing them and hooking them."""

from __future__ import annotations

import re
from collections.abc import Callable

from . import tensors
from . import vocabulary as words
from .machine import Call, Machine
from .names import class_member
from .trace import Forward, Hook
from .values import (
    Attached,
    Const,
    Container,
    Instance,
    Stream,
    Value,
    contents,
    leaves,
    plain,
    truth,
)

_HOOK = re.compile(r"register_(\w+_)?hook$")
# A value of unknown origin is a module if one of these is called on it.
_PROOF = ("eval", "train", "parameters", "named_parameters")
_COLLECTIONS = {"Sequential": "sequential", "ModuleList": "list", "ModuleDict": "dict"}
_VISITS = ("modules", "children", "named_modules", "named_children", "apply")
_MOST_LAYERS = 12


def layer(name: str, call: Call) -> Value:
    """The result of `torch.nn.<name>(...)`."""
    result = Value(name)
    if name in _COLLECTIONS:
        given = call.everything
        items = [part for v in given for part in (contents(v) if _is_group(v) else [v])]
        result = Container(_COLLECTIONS[name], items)
    result.role, result.attached = "module", Attached.CERTAIN
    result.has_weights = not words.NO_WEIGHTS.search(name)
    if truth(call.keywords.get("affine") or call.keywords.get("elementwise_affine")) is False:
        result.has_weights = False
    for part in contents(result):
        part.owner = part.owner or result
    return result


def unseen_model(name: str, attached: Attached) -> Value:
    """A model whose forward pass is not in the project."""
    result = Value(name)
    result.role, result.attached, result.guessed = "module", attached, True
    return result


def call_module(m: Machine, module: Value, call: Call, forward: Callable[[], Value]) -> Value:
    context, frozen, training = m.context, m.frozen, m.training
    outermost = context.module is None and module.has_weights
    if outermost:
        m.context = context._replace(module=module)
        for loop in context.loops:
            loop.computes = True
            loop.over_modules |= module.picked is loop
    m.frozen = frozen or any(owner.frozen for owner in module.owners())
    if "training" in module.attrs:
        m.training = truth(module.attrs["training"])
    result = forward()
    if outermost:
        for loop in context.loops:
            loop.evaluates |= m.training is False
        _run_hooks(m, module, call)
        if m.grad:
            site = m.site(call.node)._replace(context=context)
            m.trace.forwards.append(Forward(site, module, result, m.training is False))
    m.context, m.frozen, m.training = context, frozen, training
    return result


def call_builtin(m: Machine, module: Value, call: Call) -> Value:
    """The forward pass of a module that the project does not define."""
    if isinstance(module, Container) and module.items and call.args:
        items = module.items
        result = call.args[0]
        for item in items if len(items) <= _MOST_LAYERS else [*items[:8], *items[-4:]]:
            step = Call(call.node, [result])
            result = m.call(item, step) if item.role == "module" else _assume_layer(m, step)
        return result
    result = m.derive("layer", call.everything)
    result.tensor, result.guessed = True, module.guessed
    result.name = "" if module.guessed else module.name
    result.bulky = not module.name.endswith("Loss")
    trainable = not m.frozen and not any(p.frozen for p in module.attrs.values())
    if module.has_weights and m.grad and trainable:
        if not result.tracks:
            m.trace.computed.append(result)
        result.tracks = True
        result.attached = min(module.attached or Attached.LIKELY, _ceiling(m))
        m.trace.layer_calls.append(Forward(m.site(call.node), module, result, False))
    return result


def call_by_name(m: Machine, callee: Value, call: Call) -> Value | None:
    """Treats `model(x)` and `criterion(y, t)` of unknown origin as what their names say."""
    text = m.context.scope.source.text
    trains = ".backward(" in text
    if not call.everything or not (trains or "torch" in text):
        return None
    # A tokenizer, a pipeline or a detector that takes file names may go by such a name too.
    if callee.op == "unknown" and not (trains or any(each.tensor for each in call.everything)):
        return None
    if words.LOSS_NAME.search(callee.name):
        result = m.derive("loss", call.everything)
        result.guessed, result.bulky = True, False
        return result
    is_submodule = callee.owner is not None and callee.owner.role == "module"
    if words.MODEL_NAME.search(callee.name) or (
        is_submodule and callee.name in ("forward", "module")
    ):
        _recognise(callee)
        return m.call(callee, call)
    return None


def method(m: Machine, module: Value, name: str, call: Call) -> Value | None:
    """None if `name` is not a method that every module has."""
    if _HOOK.match(name) and call.everything:
        hook = Hook(m.site(call.node), name, module, call.everything[0])
        m.trace.hooks.append(hook)
        if name == "register_forward_hook":
            m.forward_hooks.append(hook)
        return plain()
    if module.role != "module":
        if name not in _PROOF or call.everything or module.role or type(module) is not Value:
            return None
        _recognise(module)
    if name in _VISITS and m.context.loops:
        m.release([module], modules_too=True)  # The usual way to reset every layer's state.
    if name in ("eval", "train"):
        m.put(module, "training", call.argument(0, "mode") or Const(name == "train"))
    elif name in ("requires_grad_", "freeze", "unfreeze"):
        wanted = call.argument(0, "requires_grad") or Const(name != "freeze")
        tensors.require_grad(m, module, wanted, call.node)
    elif name in ("parameters", "named_parameters"):
        weights = Value()
        weights.role, weights.owner, weights.born = "weights", module, module.born
        weights.attached = tensors.weights_attachment(module)
        return weights if name == "parameters" else Stream([plain(), weights], paired=True)
    elif name in _VISITS and name != "apply":
        whole = Value()
        whole.role, whole.owner, whole.born = "module", module, module.born
        return Stream([plain(), whole], paired=True) if "named" in name else Stream([whole])
    elif name in ("register_buffer", "register_parameter") and len(call.args) > 1:
        if isinstance(key := call.args[0], Const):
            m.put(module, str(key.value), call.args[1])
    elif name in ("zero_grad", "state_dict", "load_state_dict", "flatten_parameters"):
        return plain()
    elif name not in words.RETURN_THE_MODULE:
        return None
    return module


def forward_of(m: Machine, instance: Instance) -> Value | None:
    return class_member(m, instance.kind.lineage, "forward")


def optimizer(call: Call) -> Value:
    for given in call.everything[:1]:
        for weights in leaves(given):
            tensors.subject(weights).optimised = True
    result = plain()
    result.role = "optimizer"
    return result


def _recognise(value: Value) -> None:
    value.role, value.guessed, value.op = "module", True, ""
    value.frozen = value.frozen or bool(words.FIXED_MODEL_NAME.search(value.name))


def _assume_layer(m: Machine, call: Call) -> Value:
    return call_builtin(m, unseen_model("", Attached.LIKELY), call)


def _ceiling(m: Machine) -> Attached:
    return Attached.CERTAIN if m.sure else Attached.LIKELY


def _is_group(value: Value) -> bool:
    return isinstance(value, Container) and value.role != "module"


def _run_hooks(m: Machine, module: Value, call: Call) -> None:
    removed = max((use.site.time for use in m.trace.of("remove-hook")), default=0)
    for hook in m.forward_hooks[-4:]:
        if hook.site.time > removed and module in hook.target.owners():
            output = _assume_layer(m, call)
            # It stands for an activation inside the model, not for a layer of its own.
            if output.tracks and m.trace.layer_calls and m.trace.layer_calls[-1].result is output:
                m.trace.layer_calls.pop()
            m.call(hook.function, Call(hook.site.node, [hook.target, Value(), output]))
