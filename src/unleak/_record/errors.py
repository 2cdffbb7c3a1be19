"""The one error that reaches users as a line of text."""


class UnleakError(Exception):
    """Bad input or a bad environment. The message is one line that names the cause."""


def describe(error: Exception) -> str:
    """Any exception in a few words."""
    if isinstance(error, UnleakError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    if isinstance(error, MemoryError):
        return "unleak ran out of memory"
    return f"a fault in unleak ({type(error).__name__}: {str(error)[:200]})"
