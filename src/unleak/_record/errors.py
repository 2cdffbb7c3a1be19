"""The one error that reaches users as a line of text."""


class UnleakError(Exception):
    """Bad input or a bad environment. The message is one line that names the cause."""
