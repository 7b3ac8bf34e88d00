"""BatchNorm's moving statistics: measured afresh where they lag, and fixed for a run's end."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np

_LARGE = 1e12  # beside which any real statistic is nothing


class Settle(keras.callbacks.Callback):
    """Has a `Trainer` settle for the last `share` of its epochs.

    The attack meets the moving statistics, which in turn follow its examples. Once the rate is too
    low for the weights to answer, the two drift off together, and robustness falls.
    """

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share = share

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        if epoch >= (1 - self.share) * self.params["epochs"]:
            self.model.settle()


def moving_statistics(model: keras.Model) -> list[keras.Variable]:
    return [w for w in model.non_trainable_weights if w.name in ("moving_mean", "moving_variance")]


def refresh(model: keras.Model, run: Callable[..., object], batches: Sequence[Any]) -> None:
    """Set the statistics to those of `batches`. `run` makes a training pass over one of them.

    It works through the layers' own updates, so frozen layers stay as they are.
    """
    statistics = moving_statistics(model)
    before = [statistic.numpy() for statistic in statistics]
    run(*batches[0])
    moving = [s for s, old in zip(statistics, before, strict=True) if (s.numpy() != old).any()]

    def after(start: float, batches: Sequence[Any]) -> list[np.ndarray]:
        for statistic in moving:
            statistic.assign(np.full(statistic.shape, start))
        for batch in batches:
            run(*batch)
        return [statistic.numpy().astype(float) for statistic in moving]

    # A pass keeps a share of the old value. Averages that start at zero are short by that much.
    shares = [kept / _LARGE for kept in after(_LARGE, batches[:1])]
    for statistic, share, average in zip(moving, shares, after(0, batches), strict=True):
        statistic.assign(average / (1 - share ** len(batches)))
