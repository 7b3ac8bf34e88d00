"""The defense tutorial's network."""

import keras
import numpy as np
from keras import layers


class SimpleCNN:
    @staticmethod
    def build(width: int, height: int, depth: int, classes: int) -> keras.Sequential:
        """For 0-1 images of `width` x `height` with `depth` channels. It gives probabilities."""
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


def start_sparse(model: keras.Sequential) -> None:
    """Redraw a new network's weights for interval training, which otherwise kills most units.

    An interval grows with the sum of a unit's absolute weights, so each unit starts with a few
    large ones; and a positive offset starts it switched on.
    """
    for layer in model.layers[:-1]:
        if isinstance(layer, layers.BatchNormalization):
            layer.beta.assign(np.full(layer.beta.shape, 0.5))
        elif hasattr(layer, "kernel"):
            shape = layer.kernel.shape
            draws = np.random.normal(size=(np.prod(shape[:-1]), shape[-1])) ** 5  # most become tiny
            layer.kernel.assign((draws / np.linalg.norm(draws, axis=0)).reshape(shape))
