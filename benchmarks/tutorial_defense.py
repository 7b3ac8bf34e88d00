"""Baseline: the defense tutorial's procedure, with its one-image FGSM loop.

Written from the tutorial's description. It shares only the digits with the package.
"""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers

MNIST = Path(__file__).parents[1] / "pyimagesearch" / "datasets" / "mnist.npz"


def network() -> keras.Model:
    stack = [keras.Input((28, 28, 1))]
    for filters in (32, 64):
        stack += [layers.Conv2D(filters, 3, 2, "same"), layers.ReLU(), layers.BatchNormalization()]
    stack += [layers.Flatten(), layers.Dense(128), layers.ReLU(), layers.BatchNormalization()]
    return keras.Sequential([*stack, layers.Dropout(0.5), layers.Dense(10, activation="softmax")])


def adversaries(model: keras.Model, images: np.ndarray, labels: np.ndarray) -> np.ndarray:
    results = []
    for image, label in zip(images, labels, strict=True):
        batch = tf.constant(image[None])
        with tf.GradientTape() as tape:
            tape.watch(batch)
            loss = keras.losses.mean_squared_error(label[None], model(batch))
        results.append((batch + 0.1 * tf.sign(tape.gradient(loss, batch))).numpy()[0])
    return np.array(results)


def main() -> None:
    with np.load(MNIST) as digits:
        train_x, test_x = (digits[x][..., None] / np.float32(255) for x in ("x_train", "x_test"))
        train_y, test_y = (np.eye(10, dtype="float32")[digits[y]] for y in ("y_train", "y_test"))

    model = network()
    model.compile(keras.optimizers.Adam(1e-3), "categorical_crossentropy", metrics=["accuracy"])
    model.fit(train_x, train_y, 64, 20, validation_data=(test_x, test_y), verbose=2)
    attacked = adversaries(model, test_x, test_y)
    print("before:", [model.evaluate(x, test_y, verbose=0)[1] for x in (test_x, attacked)])

    model.compile(keras.optimizers.Adam(1e-4), "categorical_crossentropy", metrics=["accuracy"])
    model.fit(attacked, test_y, 64, 10, verbose=2)
    print("after:", [model.evaluate(x, test_y, verbose=0)[1] for x in (test_x, attacked)])


if __name__ == "__main__":
    main()
