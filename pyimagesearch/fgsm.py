"""The defense tutorial's attack."""

import keras
import numpy as np
from numpy.typing import ArrayLike

from .classifier import Classifier
from .datasets.splits import class_indices
from .losses import NO_TARGET, check_classes, squared_error


def generate_image_adversary(
    model: keras.Model,
    image: ArrayLike,
    label: ArrayLike,
    eps: float = 2 / 255.0,
    *,
    clip: bool = False,
) -> np.ndarray:
    """Add eps times the sign of the gradient of the squared error between label and prediction.

    `image` is a batch, of one image or many, just as the model takes it. `label` is one-hot, or
    class indices. The result may leave 0-1, as the tutorial's does, unless you `clip` it.
    """
    images = np.asarray(image, np.float32)
    labels = class_indices(label, len(images))
    targets = np.full_like(labels, NO_TARGET)
    logits, _, gradient = Classifier(model, (0, 1)).gradient(squared_error, images, labels, targets)
    check_classes(logits, labels)
    adversaries = images + np.float32(eps) * np.sign(gradient)
    return adversaries.clip(0, 1) if clip else adversaries
