"""The exceptions and the warning that carry the C code's messages."""


class Error(RuntimeError):
    """A job or a call failed. Another try may help, as after a deadline or a full disk."""


class InvalidError(Error, ValueError):
    """An option, a file or the data is wrong, so another try cannot help."""


class SounderWarning(UserWarning):
    """Something about the data or the options is probably not what was meant."""


def error_of(status: int, message: str) -> Error:
    """`status` is a program's exit status or an `enum sounder_status`, which agree."""
    return InvalidError(message) if status == 2 else Error(message)
