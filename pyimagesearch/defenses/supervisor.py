"""Watching a `fit`: validation, the best epoch so far, and going on from a checkpoint."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import keras
import numpy as np

from ..classifier.chains import leaf_layers
from ..errors import InputError, TrainingFailed
from ..files import PathLike, check_output
from ..images.pipeline import Pipeline
from ..zoo.seen import Seen, enter_in_ledger, remember, seen_by, weights_digest
from .checkpoints import Checkpoint, History, read_checkpoint
from .validation import (
    Logs,
    comparison,
    figure,
    has_collapsed,
    has_diverged,
    is_worse,
    standard_error,
)

_CLEARLY_TRAINED = 0.5  # a kappa that random weights do not reach


class Supervisor(keras.callbacks.Callback):
    """Checkpoints each epoch of `trainer` in `path`, and looks after its `network`'s weights.

    run: the settings that a checkpoint must share.
    validate: gives the figures of a defense. If they are on unseen images, the most robust epoch is
        kept; otherwise the last one is.
    refresh: is called before that.
    """

    def __init__(
        self,
        trainer: keras.Model,
        path: PathLike | None,
        run: dict[str, Any],
        validate: Callable[[], Logs] = lambda: {},
        refresh: Callable[[], object] = lambda: None,
    ) -> None:
        super().__init__()
        self.trainer, self.network = trainer, trainer.network
        self.path, self.validate, self.refresh = Path(path) if path else None, validate, refresh
        check_output(self.path)
        layers = [type(layer).__name__ for layer in leaf_layers(self.network)]
        self.run: dict[str, Any] = run | {"layers": layers}
        self.before = validate()  # the model's own figures
        self.history, self.best_weights = History(), list[np.ndarray]()
        self.start: str | None = weights_digest(self.network.get_weights())

    @contextmanager
    def watching(self, seen: Seen, epochs: int, pipeline: Pipeline | None = None) -> Iterator[int]:
        """Around a `fit` on the images `seen`. Yields the number of epochs that are done already.

        However it ends, the model has either the weights to keep or the ones that it came with.
        """
        model = self.network
        first_weights, earlier = model.get_weights(), seen_by(model)
        try:
            remember(model, seen.union(earlier))
            with self.trainer.distribute_strategy.scope():
                # Left to `fit`, this would have the step traced twice.
                self.trainer.optimizer.build(self.trainer.trainable_variables)
                done = self._resume(epochs)
            yield done
            self._finish()
        except BaseException as error:
            history = self.history
            has_gained = history.best_epoch and not is_worse(history.kept, self.before)
            if isinstance(error, KeyboardInterrupt) and has_gained:
                model.set_weights(self.best_weights)
                enter_in_ledger(model, pipeline)
            else:
                model.set_weights(first_weights)
                remember(model, earlier)
            raise
        enter_in_ledger(model, pipeline)

    def _resume(self, epochs: int) -> int:
        """Load the checkpoint, if there is one. Returns the number of epochs that need no work."""
        if not (self.path and self.path.exists()):
            return 0
        stored = read_checkpoint(self.path)
        variables = self._variables()
        shapes = [array.shape for array in stored.arrays[: len(variables)]]
        self._refuse_if(shapes != [variable.shape for variable in variables], "another model")
        now = _settings(self.run)
        for name, value in _settings(stored.run).items():  # a recipe may have gained some since
            self._refuse_if(value != now.get(name), f"a run that differs in its {name}")
        self._refuse_if(len(stored.history.epochs) > epochs, "a run of more epochs")

        started_from, self.best_weights = self.start, stored.arrays[len(variables) :]
        for variable, array in zip(variables, stored.arrays, strict=False):
            variable.assign(array)
        self.history, self.start = stored.history, stored.start
        # New random weights may give way to the stored ones, but another trained model may not.
        if stored.start and figure(self.before, "kappa") > _CLEARLY_TRAINED:
            ours = map(weights_digest, (self.network.get_weights(), self.best_weights))
            self._refuse_if(started_from not in (stored.start, *ours), "another trained model")
        if not stored.run and "val_robust_accuracy" in self.before:
            self._check_format_1()
        return epochs if has_diverged(self.history.epochs[-1]) else len(self.history.epochs)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        finite, figures = math.isfinite(logs["loss"]), {}
        if finite:
            self.refresh()
            figures = self.validate()
        else:
            self.model.stop_training = True
        # In place, so that the progress line and later callbacks see them.
        logs.update({name: value for name, value in figures.items() if name.endswith("accuracy")})
        logged = {name: float(value) for name, value in logs.items() if math.isfinite(value)}
        self.history.epochs.append(logged | figures)

        if self.before or not finite:
            self._judge(epoch + 1)
        if self.path:
            arrays = [*(variable.numpy() for variable in self._variables()), *self.best_weights]
            Checkpoint(self.run, self.start, self.history, arrays).write(self.path)

    def _finish(self) -> None:
        """Give the model the weights to keep, or raise if it is better off with its first ones."""
        history, logs = self.history, self.history.kept
        remedy = "its first weights are back, so try a smaller eps or learning rate, or more epochs"
        if history.best_epoch:
            self.network.set_weights(self.best_weights)
            if is_worse(logs, self.before):
                outcome = comparison(logs, self.before)
                raise TrainingFailed(f"the model came out worse ({outcome}); {remedy}")
        elif history.collapsed and (has_diverged(logs) or not figure(self.before, "guesses")):
            outcome = (
                "the loss is not finite" if has_diverged(logs) else comparison(logs, self.before)
            )
            how = ", and only guesses" if figure(logs, "guesses") else ""
            raise TrainingFailed(f"the model collapsed in training{how} ({outcome}); {remedy}")

    def _judge(self, epoch: int) -> None:
        history, logs = self.history, self.history.epochs[-1]
        sound = [log for n, log in enumerate(history.epochs, 1) if n not in history.collapsed]
        peak = max(figure(log, "robust_accuracy") for log in sound)
        may_choose = "val_robust_accuracy" in self.before
        if has_collapsed(logs, peak, self.before):
            history.collapsed.append(epoch)
            if not may_choose:
                history.best_epoch, self.best_weights = None, []
        elif not may_choose or logs["val_robust_accuracy"] >= peak - standard_error(logs):
            history.best_epoch, self.best_weights = epoch, self.network.get_weights()

    def _check_format_1(self) -> None:
        """It has no settings, so its weights must earn again the figure that it has for them."""
        earlier, now = figure(self.history.epochs[-1], "robust_accuracy"), self.validate()
        noise = max(0.1, 2 / now["val_images"] ** 0.5)
        self._refuse_if(abs(now["val_robust_accuracy"] - earlier) > noise, "another run")

    def _refuse_if(self, differs: bool, origin: str) -> None:
        if differs:
            raise InputError(f"{self.path} is from {origin}; move it, or name another checkpoint")

    def _variables(self) -> list[keras.Variable]:
        return [*self.network.variables, *self.trainer.optimizer.variables]


def _settings(run: dict[str, Any]) -> dict[str, Any]:
    """Those of the recipe among the others, but for its epochs, which may grow."""
    return run | run.get("recipe", {}) | {"recipe": None, "epochs": None}
