"""The one exception that means "fix your input"."""


class InputError(ValueError):
    """A file, array, model or setting cannot be used. The message names cause and remedy."""


def first_line(error: BaseException) -> str:
    """A library's error, cut down to fit inside a one-line message."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
