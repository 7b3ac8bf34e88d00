"""The exceptions that mean "fix your input"."""


class InputError(ValueError):
    """A file, array, model or setting cannot be used. The message names cause and remedy."""


class TrainingFailed(InputError):
    """Training with these settings would have left the model worse off, so it is as it was."""


def first_line(error: BaseException) -> str:
    """A library's error, cut down to fit inside a one-line message."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
