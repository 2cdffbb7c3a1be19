"""Where torch computes differently under any dispatch mode, and how the plain result is kept.

Found by comparing every operator in torch's own test database, bit for bit, with and without a
mode (`benchmarks/operators.py`).
"""

from __future__ import annotations

from types import FrameType
from typing import Any

import torch

_WANT_VALUES = {"svdvals", "eigvalsh", "cond", "matrix_norm", "norm", "nuclear_norm", "matrix_rank"}
_WANT_VECTORS = {"svd", "eigh", "pinv", "pinverse", "lstsq"}
# Where the values are among the results. The third argument asks for the vectors.
DECOMPOSITIONS = {"_linalg_svd.default": 1, "_linalg_eigh.default": 0}


def changes_backward(operator: str, tensors: list[Any]) -> bool:
    """These gradients take another formula, so a backward pass through them is left untraced."""
    if operator.startswith("masked_fill"):
        return len(tensors) > 2 and tensors[2].requires_grad
    return operator.startswith(("prod", "cumprod", "linalg_", "_linalg_"))


def with_plain_values(function: Any, args: Any, result: Any, caller: FrameType) -> Any:
    """Under a mode `svdvals` and `eigvalsh` compute vectors too, and round differently for it."""
    position = DECOMPOSITIONS[function.__name__]
    names = set(caller.f_code.co_names)
    needs_gradient = torch.is_grad_enabled() and args[0].requires_grad
    if needs_gradient or names & _WANT_VECTORS or not names & _WANT_VALUES:
        return result
    second = args[1] if len(args) > 1 else ("L", False)[position]
    values = function(args[0], second, False)[position]
    return (*result[:position], values, *result[position + 1 :])
