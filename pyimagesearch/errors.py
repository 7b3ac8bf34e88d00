"""The exceptions that mean "fix your input"."""


class InputError(ValueError):
    """A file, array, model or setting cannot be used. The message reads "cause; remedy"."""

    @property
    def cause(self) -> str:
        return str(self).partition(";")[0]


class TrainingFailed(InputError):
    """Training with these settings would have left the model worse off, so it is as it was."""


def first_line(error: BaseException) -> str:
    """A library's error, cut down to fit inside a one-line message."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200]


def check_rate(learning_rate: float | None) -> None:
    if learning_rate is not None and not 0 < learning_rate < float("inf"):
        raise InputError(f"the learning rate must be above 0, not {learning_rate:g}")
