"""The networks that the training script builds where the tutorial's is too small."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ..speed.imports import keras

Convolutions = list[tuple[int, int, int]]  # filters, size, stride
_FEWEST_FILTERS = 16


@dataclass(frozen=True)
class Network:
    """Convolutions, then a dense layer of so many `units` or, with none, the map's average.

    BatchNorm comes before each activation, which keeps units alive while their intervals are wide.
    """

    name: str
    convolutions: Callable[[int], Convolutions]  # for an image's shorter side
    units: int = 256
    is_smooth: bool = False  # SiLU for ReLU, which overfits less (Singla et al., 2021)

    def build(self, width: int, height: int, depth: int, classes: int) -> keras.Sequential:
        """Like `SimpleCNN.build`."""
        layers = keras.layers
        activation = partial(layers.Activation, "silu") if self.is_smooth else layers.ReLU
        stack = [keras.Input((height, width, depth))]
        for filters, size, stride in self.convolutions(min(width, height)):
            stack.append(layers.Conv2D(filters, size, stride, "same", use_bias=False))
            stack += [layers.BatchNormalization(), activation()]
        if self.units:
            stack += [layers.Flatten(), layers.Dense(self.units, use_bias=False)]
            stack += [layers.BatchNormalization(), activation()]
        else:
            stack.append(layers.GlobalAveragePooling2D())
        stack.append(layers.Dense(classes, activation="softmax"))
        return keras.Sequential(stack, name=self.name)


def _pyramid(filters: int, on_top: int, side: int, last: int = 6) -> Convolutions:
    """Steps halve the side, to `last` or less, and double up to `filters`. More go `on_top`."""
    steps = max(math.ceil(math.log2(side / last)), 1)
    widths = (max(filters >> left, _FEWEST_FILTERS) for left in reversed(range(steps)))
    return [(width, 4, 2) for width in widths] + [(filters, 3, 1)] * on_top


def _paired(side: int) -> Convolutions:
    """Each step is followed by a layer that keeps the side."""
    steps = _pyramid(64, 0, side, last=8)
    return [layer for step in steps for layer in (step, (step[0], 3, 1))]


def _layered(filters: int, more: int, side: int, last: int = 6) -> Convolutions:
    """With `more` layers before the last step. There each weight serves four times as many places,
    so that a long run is slower to learn its images by heart."""
    *early, step = _pyramid(filters, 0, side, last)
    return [*early, *[(filters // 2, 3, 1)] * more, step]


NETWORKS = {
    "large": Network("large_cnn", lambda _: [(32, 4, 2), (64, 4, 2), (64, 3, 1)]),
    "deep": Network("deep_cnn", _paired),
    "wide": Network("wide_cnn", partial(_layered, 128, 1, last=8), units=512),
    "photo": Network("photo_cnn", partial(_pyramid, 192, 1)),
    "deep-photo": Network("deep_photo_cnn", partial(_layered, 256, 2), units=0, is_smooth=True),
}
