"""`unleak.holders()` and `unleak.why()`, which need no set-up."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from .._record.errors import UnleakError
from .requirements import require_torch
from .results import Holders, Why

if TYPE_CHECKING:
    import torch


def holders() -> Holders:
    """The variables that hold the most tensor and array memory now, largest first."""
    require_torch()
    from .engine import moment

    return moment.holders(sys._getframe(1))


def why(tensor: torch.Tensor) -> Why:
    """Who keeps `tensor` alive, and what it keeps alive."""
    if not issubclass(type(tensor), getattr(sys.modules.get("torch"), "Tensor", ())):
        raise UnleakError(
            f"why() takes a tensor, not {type(tensor).__name__}: "
            "unleak.holders() lists what other objects hold"
        )
    from .engine import moment

    return moment.why(tensor, sys._getframe(1))
