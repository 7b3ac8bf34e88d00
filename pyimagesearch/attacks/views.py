"""What the loop of `adversary.py` shows a model of an image and its change."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..classifier import Classifier

type Rendered = tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]


class Views:
    """The default view: the rounded pixels. The command passes those of `photo/views.py`."""

    def __init__(self, baseImage: Any) -> None:
        self.base = np.asarray(baseImage, np.float32)

    def render(self, model: Classifier, delta: np.ndarray, rows: np.ndarray) -> Rendered:
        """What `model` is shown of these rows, in 0-255, with as many views of each. With them
        comes the way from their gradient to one for `delta`, as if rounding changed nothing."""
        return np.rint(self.base[rows] + delta[rows]).clip(0, 255), partial(self.spread, rows)

    def spread(self, rows: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """The gradient of some rows as one for the whole batch."""
        whole = np.zeros_like(self.base)
        whole[rows] = np.where(np.isnan(gradient), 0, gradient)
        return whole

    def rounded(self, delta: np.ndarray) -> np.ndarray:
        """What is left of `delta` in the file."""
        return np.rint(self.base + delta).clip(0, 255) - self.base
