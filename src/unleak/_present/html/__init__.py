"""The report as one HTML file that works offline."""

from .page import render

__all__ = ["render"]
