"""A stand-in for `keras.datasets.mnist` that needs no download."""

import numpy as np

from . import MNIST


def load_data() -> tuple[tuple[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """(trainX, trainY), (testX, testY): uint8 digits of 28x28, and their labels."""
    with np.load(MNIST) as arrays:
        return (arrays["x_train"], arrays["y_train"]), (arrays["x_test"], arrays["y_test"])
