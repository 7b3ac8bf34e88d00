"""The network that the training script builds where the tutorial's is too small."""

import keras
from keras import layers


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
