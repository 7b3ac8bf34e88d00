"""The networks that the training script builds."""

import keras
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
