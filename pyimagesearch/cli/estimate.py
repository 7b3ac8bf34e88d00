"""Saying early on how long a training will take."""

import time
from typing import Any

import keras

from . import info

_WARMING_STEPS = 2  # which compile the model
_SECONDS_MEASURED = 2
_BETWEEN_EPOCHS = 1.1  # validation and checkpoints add about a tenth
_LONG = 20  # seconds, from which a run is worth an estimate


class Estimate(keras.callbacks.Callback):
    """Times the first few steps, without the gaps between epochs: the first of those compiles."""

    def __init__(self) -> None:
        super().__init__()
        self.steps, self.spent, self.is_said = -_WARMING_STEPS, 0.0, False

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.left = (self.params["epochs"] - epoch) * self.params["steps"]
        self.last = time.monotonic()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.steps, self.left = self.steps + 1, self.left - 1
        began, self.last = self.last, time.monotonic()
        if self.steps > 0:
            self.spent += self.last - began
        if not self.is_said and self.spent > _SECONDS_MEASURED:
            self.is_said, seconds = True, _BETWEEN_EPOCHS * self.spent / self.steps * self.left
            if seconds > _LONG:
                print(end="\n" * (self.params["verbose"] == 1))  # below the bar
                info(f"this training should take about {_duration(seconds)}")


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{round(seconds, -1):.0f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 90 * 60 else f"{seconds / 3600:.1f} hours"
