"""Finds every tensor that Python knows, without touching other objects from Python code."""

from __future__ import annotations

import gc
import itertools
from typing import Any

from ..runtime.frames import is_user_file, outward, tops_of_other_threads
from ..torch import internals, torch
from .references import state_of


def instances_among(objects: list[Any], base: type) -> list[Any]:
    """Not by `isinstance`, which would be slow, and would run proxies' code."""
    extends = type.__subclasscheck__.__get__(base)
    return list(itertools.compress(objects, map(extends, map(type, objects))))


def tensors_among(objects: list[Any]) -> list[Any]:
    return instances_among(objects, torch.Tensor)


def may_list_all() -> bool:
    """In older versions, a tensor that only native code holds must not be freed while it is listed.

    Another thread could do that, by dropping the last view of it.
    """
    if internals.TENSORS_SHOW_THEIR_TYPE:
        return True
    frames = itertools.chain.from_iterable(map(outward, tops_of_other_threads().values()))
    return not any(is_user_file(each.f_code.co_filename) for each in frames)


def all_tensors() -> list[Any]:
    if not internals.TENSORS_SHOW_THEIR_TYPE:
        return tensors_among(gc.get_objects())
    # Three times quicker, and with no list of all objects.
    kinds = [torch.Tensor]
    for kind in kinds:
        kinds += type.__subclasses__(kind)
    return tensors_among(gc.get_referrers(*kinds))


def is_parameter(tensor: Any) -> bool:
    """As `isinstance` would say, but without running a subclass's `__getattr__`."""
    if type(tensor) is torch.Tensor:
        return False
    return issubclass(type(tensor), torch.nn.Parameter) or "_is_param" in state_of(tensor)
