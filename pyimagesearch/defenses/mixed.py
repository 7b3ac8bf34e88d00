"""The tutorial's second method: half of each batch is replaced by fresh FGSM adversaries."""

from typing import Any

import numpy as np

from ..classifier import Classifier
from ..speed.imports import tf
from .recipes import Defense, Recipe


def batches(classifier: Classifier, normal: Any, eps: float) -> Any:
    from ..datagen import generate_mixed_adverserial_batch as generate

    def mix(x: np.ndarray, y: np.ndarray) -> tuple:
        return next(generate(classifier, len(x), x, y, x.shape[1:], eps, clip=True))

    # Not `from_generator`, which changes the allocator's settings and slows all that follows.
    def in_pipeline(x: Any, y: Any) -> tuple:
        images, labels = tf.numpy_function(mix, [x, y], [x.dtype, y.dtype])
        return tf.ensure_shape(images, x.shape), tf.ensure_shape(labels, y.shape)

    return normal.map(in_pipeline)


DEFENSE = Defense(
    lambda eps: Recipe("simple", epochs=5, learning_rate=1e-3, batch_size=64),
    batches=batches,
    builds_on_undefended=True,
)
