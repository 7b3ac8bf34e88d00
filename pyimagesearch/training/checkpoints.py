"""Watching a `fit`: validation, the best epoch so far, and a checkpoint to resume from."""

import json
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import keras
import numpy as np

from ..errors import InputError
from ..files import atomic

FORMAT = 1


@dataclass
class History:
    """What a training run did. Epochs count from 1."""

    epochs: list[dict[str, float]] = field(default_factory=list)  # the logs of each
    best_epoch: int | None = None  # the one whose weights the model has, if one was chosen
    collapsed: list[int] = field(default_factory=list)


class Supervisor(keras.callbacks.Callback):
    """Validates and checkpoints each epoch, and ends with the best weights in the model.

    `validate` returns new log entries. With a `val_robust_accuracy` among them, the best epoch is
    kept; without one, the last.
    """

    def __init__(
        self, network: keras.Model, validate: Callable[[], dict[str, float]], path: Path | None
    ) -> None:
        super().__init__()
        self.network, self.validate, self.path = network, validate, path
        self.history = History()
        self.best_weights: list[np.ndarray] = []

    def resume(self, trainer: keras.Model) -> int:
        """Load the checkpoint, if there is one. Returns the number of epochs already done."""
        if self.path and self.path.exists():
            trainer.optimizer.build(trainer.trainable_variables)
            variables = self._variables(trainer)
            with np.load(self.path) as stored:
                facts = json.loads(stored["facts"].item())
                arrays = [stored[f"arr_{index}"] for index in range(len(stored) - 1)]
            shapes = [array.shape for array in arrays[: len(variables)]]
            if facts.pop("format") != FORMAT or shapes != [tuple(v.shape) for v in variables]:
                raise InputError(f"{self.path} is from another model or a newer release; move it")
            for variable, array in zip(variables, arrays, strict=False):
                variable.assign(array)
            self.history, self.best_weights = History(**facts), arrays[len(variables) :]
        return len(self.history.epochs)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        finite = math.isfinite(logs["loss"])
        if finite:
            logs.update(self.validate())  # in place, so that later callbacks see it too
        else:
            self.model.stop_training = True
        self.history.epochs.append({k: float(v) for k, v in logs.items() if math.isfinite(v)})

        if not finite or "val_robust_accuracy" in logs:
            self._judge(epoch + 1, logs)
        if self.path and finite:
            facts = json.dumps({"format": FORMAT, **asdict(self.history)})
            arrays = [variable.numpy() for variable in self._variables(self.model)]
            with atomic(self.path) as draft:
                np.savez(draft, *arrays, *self.best_weights, facts=facts)

    def keep_best(self) -> History:
        if self.best_weights:
            self.network.set_weights(self.best_weights)
        return self.history

    def _judge(self, epoch: int, logs: dict[str, float]) -> None:
        """A collapse is a NaN, one answer for every image, or the loss of half the robustness."""
        history, robust = self.history, logs.get("val_robust_accuracy", math.nan)
        sound = [log for n, log in enumerate(history.epochs, 1) if n not in history.collapsed]
        peak = max(log.get("val_robust_accuracy", 0) for log in sound)
        if math.isnan(robust) or logs["val_classes"] == 1 or robust < peak / 2 - 0.05:
            history.collapsed.append(epoch)
        elif robust >= peak - 0.005:  # within the noise of validation, more training is better
            history.best_epoch, self.best_weights = epoch, self.network.get_weights()

    def _variables(self, trainer: keras.Model) -> list[keras.Variable]:
        return [*self.network.variables, *trainer.optimizer.variables]
