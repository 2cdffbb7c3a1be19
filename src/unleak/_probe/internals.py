"""Every private torch interface that the probe uses, each with what happens where it is absent."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import torch
import torch._guards
from torch.utils._python_dispatch import TorchDispatchMode

from .frames import OWN_FOLDER, local_value

_C: Any = torch._C
_autograd: Any = torch.autograd
_Module: Any = torch.nn.Module
_PYTHON_KEY = _C.DispatchKey.Python
_PLAIN_DISPATCH = torch.Tensor.__torch_dispatch__
_saved_names: dict[type, list[str]] = {}

# Where steps are tapped: attributes that torch reads once on the way, and one small helper.
FORWARD_TAP = (_Module, "_compiled_call_impl")
LOADER_TAP = (torch.utils.data.dataloader._BaseDataLoaderIter, "_profile_name")
FETCH_TAP = (torch.utils.data._utils.fetch._BaseDatasetFetcher, "auto_collation")
COMPILED_TAP = (torch._guards.TracingContext, "try_get")
BACKWARD_TAP = (_autograd, "_tensor_or_tensors_to_tuple")
CALL_CODE = _Module._call_impl.__code__
WRAPPED_CALL_CODE = _Module._wrapped_call_impl.__code__
MODULE_TABLES = ("_modules", "_parameters", "_buffers")
# The sequence number of a parameter's AccumulateGrad node, which belongs to no step.
AGELESS = (1 << 64) - 1

next_node_number: Callable[[], int] = _C._autograd._get_sequence_nr
is_dynamo_tracing: Callable[[], bool] = torch.compiler.is_dynamo_compiling


class Mode(TorchDispatchMode):  # type: ignore[no-untyped-call]
    """A dispatch mode that leaves torch.compile and higher-order operators alone."""

    supports_higher_order_operators = True

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Otherwise the first operator imports torch._dynamo: 70 MiB and 1.5 s.


def modes_disturb_compile() -> bool:
    """Old versions run compiled code eagerly under any mode."""
    frames = sys.modules.get("torch._dynamo.eval_frame")
    old = not hasattr(TorchDispatchMode, "ignore_compile_internals")
    return old and bool(getattr(frames, "cached_backends", None))


def mode_count() -> int:
    return int(_C._len_torch_dispatch_stack())


def push_mode(mode: Mode) -> None:
    # Not `with mode`, which sets global flags that the program's own modes save and restore.
    _C._push_on_torch_dispatch_stack(mode)


def pop_mode(mode: Mode) -> bool:
    """Only when it is alone: the program's own modes must each pop what they pushed."""
    if mode_count() != 1 or _C._get_dispatch_stack_at(0) is not mode:
        return False
    _C._pop_torch_dispatch_stack(None)
    return True


def modes_see_operators() -> bool:
    """False once the `inference_mode` block in which a mode was pushed has ended."""
    return bool(_C._dispatch_tls_is_dispatch_key_included(_PYTHON_KEY))


def in_backward() -> bool:
    return bool(_C._current_graph_task_id() != -1)


def in_transform() -> bool:
    """Whether code is being traced or transformed, and so takes no real step."""
    return bool(
        _C._are_functorch_transforms_active()
        or torch.compiler.is_compiling()
        or _C._get_tracing_state()
    )


def takes_no_step() -> bool:
    return in_backward() or in_transform()


def is_profiling() -> bool:
    return bool(_C._autograd._profiler_enabled())


def compiled_graph_count() -> int:
    counters = getattr(sys.modules.get("torch._dynamo.utils"), "counters", {})
    return int(counters.get("stats", {}).get("unique_graphs", 0))


def hide_from_compiler(function: Any) -> None:
    """Keep torch.compile from compiling `function`, or what it calls, when run between graphs."""
    frames = _C._dynamo.eval_frame
    if hasattr(frames, "set_code_exec_strategy"):
        skip = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    elif hasattr(frames, "skip_code"):
        frames.skip_code(function.__code__)


def no_overrides() -> contextlib.AbstractContextManager[None]:
    """Read tensors' attributes without running a subclass's or a mode's `__torch_function__`."""
    guard: contextlib.AbstractContextManager[None] = _C.DisableTorchFunction()
    return guard


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    with no_overrides(), _C._DisableTorchDispatch():
        yield


def losses_of_backward(frame: FrameType) -> list[Any]:
    """What `backward` or `grad` differentiates, if `frame` is a call of one of them."""
    if frame.f_globals is not vars(_autograd):
        return []
    found = (local_value(frame, name) for name in ("tensors", "outputs"))
    losses = next((each for each in found if type(each) is tuple), ())
    return [each for each in losses if isinstance(each, torch.Tensor)]


def size_of_forward_input() -> int:
    """The elements of the first tensor given to the module whose call is being tapped."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_filename.startswith(OWN_FOLDER):
        frame = frame.f_back
    if frame is None or frame.f_code is not WRAPPED_CALL_CODE:
        return 0
    values = local_value(frame, "args") or local_value(frame, "kwargs").values()
    with no_overrides():
        return next((each.numel() for each in values if type(each) is torch.Tensor), 0)


def compiled_function(frame: FrameType) -> Any:
    """What `frame` runs, if it is the wrapper that `torch.compile` returns. Otherwise None."""
    return local_value(frame, "fn") if frame.f_code.co_name == "compile_wrapper" else None


def batches_yielded(iterator: object) -> int:
    return int(vars(iterator).get("_num_yielded", 1))


def storages(tensor: Any) -> list[Any]:
    """The storages that take memory: a subclass's local ones, and none for a meta tensor."""
    if type(tensor).__torch_dispatch__ is not _PLAIN_DISPATCH:
        inner = [getattr(tensor, name, None) for name in _inner_names(tensor)]
        return [each for part in inner if isinstance(part, torch.Tensor) for each in storages(part)]
    try:
        storage = tensor.untyped_storage()
    except (RuntimeError, ValueError):
        if tensor.layout is not torch.sparse_coo:
            return []
        return [*storages(tensor._indices()), *storages(tensor._values())]
    return [] if tensor.is_meta else [storage]


def _inner_names(tensor: Any) -> list[str]:
    # Only torch's own subclasses: the method of any other is the user's code.
    if type(tensor).__module__.startswith("torch") and hasattr(type(tensor), "__tensor_flatten__"):
        return list(tensor.__tensor_flatten__()[0])
    return []


def is_held_natively(tensor: Any) -> bool:
    return bool(tensor._use_count() > 1)


def shape(tensor: Any) -> tuple[int, ...]:
    """Not `tensor.shape`, which raises for a lazy module's parameter and for a nested tensor."""
    return () if tensor.is_nested else tuple(torch.Tensor.size(tensor))


def version(tensor: Any) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)


def gradient_hooks(tensor: Any) -> Iterator[tuple[str, Any]]:
    for name in ("_backward_hooks", "_post_accumulate_grad_hooks"):
        if (hooks := getattr(tensor, name, None)) is not None:
            yield name, hooks


def node_number(node: Any) -> int:
    return int(node._sequence_nr())


def saved_values(node: Any) -> list[Any]:
    """What a node saved for backward, with None for each value that backward has freed."""
    kind = type(node)
    if kind not in _saved_names:
        _saved_names[kind] = [name for name in dir(kind) if name.startswith("_raw_saved_")]
    values: list[Any] = []
    for name in _saved_names[kind]:
        try:
            raw = getattr(node, name)
            if CAN_PEEK_AT_SAVED:
                values.extend(each.data for each in (raw if type(raw) is tuple else (raw,)))
            else:
                values.extend(_unpacked(node, name.removeprefix("_raw")))
        except RuntimeError:
            values.append(None)
    return values


def _unpacked(node: Any, name: str) -> tuple[Any, ...]:
    """Raises for a freed or modified tensor, so those go uncounted."""
    value = getattr(node, "saved_tensors" if name == "_saved_tensors" else name)
    return value if type(value) is tuple else (value,)


CAN_PEEK_AT_SAVED = hasattr(_C._autograd.SavedTensor, "data")


def autocast_caches() -> bool:
    enabled = any(torch.is_autocast_enabled(device) for device in ("cpu", "cuda"))
    return enabled and torch.is_autocast_cache_enabled()


def describe_operator(operator: Any) -> tuple[str, bool, bool]:
    """Its name, whether it writes to its first argument, and whether it returns a view."""
    schema = getattr(operator, "_schema", None)
    if schema is None:
        return "", False, False
    alias = schema.arguments[0].alias_info if schema.arguments else None
    return schema.name.partition("::")[2], bool(alias and alias.is_write), bool(operator.is_view)


def mps_is_in_use() -> bool:
    """MPS has no `is_initialized`, so a tensor on it is the only safe sign."""
    return "mps" in seen_device_types


seen_device_types: set[str] = set()
