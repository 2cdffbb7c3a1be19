"""Turns findings into edits, and proves an edit by running the edited program."""

from .suggestions import suggest

__all__ = ["suggest"]
