"""The networks that the training script builds."""

import keras
import numpy as np
from keras import layers


class SimpleCNN:
    """The defense tutorial's network."""

    @staticmethod
    def build(width: int, height: int, depth: int, classes: int) -> keras.Sequential:
        return keras.Sequential(
            [
                keras.Input((height, width, depth)),
                layers.Conv2D(32, 3, strides=2, padding="same"),
                layers.Activation("relu"),
                layers.BatchNormalization(),
                layers.Conv2D(64, 3, strides=2, padding="same"),
                layers.Activation("relu"),
                layers.BatchNormalization(),
                layers.Flatten(),
                layers.Dense(128),
                layers.Activation("relu"),
                layers.BatchNormalization(),
                layers.Dropout(0.5),
                layers.Dense(classes),
                layers.Activation("softmax"),
            ],
            name="simple_cnn",
        )


class LargeCNN:
    """Three convolutions and a wider dense layer, for large eps and for interval training.

    BatchNorm comes before each ReLU, which keeps units alive while their intervals are wide.
    """

    @staticmethod
    def build(width: int, height: int, depth: int, classes: int) -> keras.Sequential:
        stack = [keras.Input((height, width, depth))]
        for filters, size, stride in [(32, 4, 2), (64, 4, 2), (64, 3, 1)]:
            stack += [
                layers.Conv2D(filters, size, strides=stride, padding="same", use_bias=False),
                layers.BatchNormalization(),
                layers.ReLU(),
            ]
        stack += [
            layers.Flatten(),
            layers.Dense(256, use_bias=False),
            layers.BatchNormalization(),
            layers.ReLU(),
            layers.Dense(classes, activation="softmax"),
        ]
        return keras.Sequential(stack, name="large_cnn")


def start_sparse(model: keras.Sequential) -> None:
    """Redraw a new network's weights for interval training, which otherwise kills most units.

    An interval grows with the sum of a unit's absolute weights, so each unit starts with a few
    large ones; and a positive offset starts it switched on.
    """
    for layer in model.layers[:-1]:
        if isinstance(layer, layers.BatchNormalization):
            layer.beta.assign(np.full(layer.beta.shape, 0.5))
        elif hasattr(layer, "kernel"):
            draws = (
                np.random.normal(size=(np.prod(layer.kernel.shape[:-1]), layer.kernel.shape[-1]))
                ** 5
            )
            layer.kernel.assign((draws / np.linalg.norm(draws, axis=0)).reshape(layer.kernel.shape))
