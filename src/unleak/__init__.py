"""Find what holds your PyTorch job's memory, and the line to change."""

from ._version import __version__

__all__ = ["__version__"]
