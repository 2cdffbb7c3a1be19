"""`dataclass`, at less than half the cost to import.

The standard one compiles an `__eq__` and a `__repr__` for each class, and the probe and the
supervisor each define dozens of classes at every start.
"""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

__all__ = ["dataclass"]


def _equals(self: object, other: object) -> bool:
    return type(other) is type(self) and vars(other) == vars(self)


def _shown(self: object) -> str:
    fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
    return f"{type(self).__name__}({fields})"


if TYPE_CHECKING:
    from dataclasses import dataclass
else:

    def dataclass(kind):
        kind.__doc__ = kind.__doc__ or kind.__name__  # Otherwise one is made from its signature.
        kind.__eq__, kind.__hash__, kind.__repr__ = _equals, None, _shown
        return dataclasses.dataclass(kind, repr=False, eq=False)
