"""What is done differently for a model that is trained already, so that it keeps what it knows.

Its BatchNorm layers learn, since new statistics are much of what makes it robust. All others run
as they do in use, so that augmentation cannot blur an adversary. Images are varied before the
attack instead.
"""

from collections.abc import Sequence

import numpy as np

from ..speed.imports import keras

_USUAL_KERNEL = 0.05  # the spread of the weights in a kernel that gets the plain learning rate


def is_trained(weights: Sequence[keras.Variable]) -> bool:
    """New biases and BatchNorm means are all alike."""
    return any(w.name in ("bias", "moving_mean") and _has_moved(w.numpy()) for w in weights)


def _has_moved(values: np.ndarray) -> bool:
    return bool(np.ptp(values) if values.size > 1 else values.any())


def rate_factor(weight: keras.Variable) -> float:
    """Kernels differ a thousandfold in size, and so must their steps."""
    is_kernel = len(weight.shape) > 1
    return (is_kernel and float(np.std(weight.numpy(), dtype="f")) / _USUAL_KERNEL) or 1.0


def class_weights(labels: np.ndarray, classes: int) -> np.ndarray:
    """Each class counts the same. Or else always naming the largest is the easy way to resist."""
    counts = np.bincount(labels, minlength=classes)
    return (len(labels) / np.count_nonzero(counts) / np.maximum(counts, 1)).astype(np.float32)
