"""What an attack is after, and how near it has come."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..classifier import Classifier
from ..errors import InputError
from ..losses import NO_TARGET, Loss, check_classes, margin, per_image_classes
from ..speed.imports import tf
from ..speed.traces import compiled
from .loop import State


def goal(images: ArrayLike, labels: ArrayLike, targets: ArrayLike | None) -> State:
    """The checked inputs of an attack. One label or target serves for all images."""
    clean = np.asarray(images, np.float32)
    if not clean.size or not 0 <= clean.min() <= clean.max() <= 1:
        raise InputError("attacks take a batch of images in 0-1; divide 8-bit pixels by 255")
    labels, targets = (per_image_classes(given, len(clean)) for given in (labels, targets))
    return {"clean": clean, "labels": labels, "targets": targets}


def measure_margin(classifier: Classifier, x: np.ndarray, labels: Any, targets: Any) -> np.ndarray:
    """By how many logits each image of `x` has reached (positive) or missed its goal."""
    logits, margins = _margins(classifier, x, labels, targets)
    check_classes(logits.shape[1], labels, targets)
    return margins


def measure_gradient(
    classifier: Classifier, loss: Loss, state: State, any_wrong: bool = False, smooth: bool = False
) -> State:
    """The loss at `state["x"]`, its gradient, and the margin. See `apgd` for the two options."""
    labels, targets = state["labels"], state["targets"]
    options = {"loss": loss, "any_wrong": any_wrong, "smooth": smooth}
    logits, value, gradient, margins = _gradients(
        classifier, state["x"], labels, targets, **options
    )
    check_classes(logits.shape[1], labels, targets)
    gradient[np.isnan(gradient)] = 0
    return {"loss": value, "gradient": gradient, "margin": margins}


def loss_gradient(
    classifier: Classifier, x: Any, labels: Any, targets: Any, loss: Loss, smooth: bool = False
) -> tuple:
    """The logits, the loss and its gradient, for tensors."""
    with tf.GradientTape() as tape:
        tape.watch(x)
        logits = classifier.forward(x, smooth=smooth)
        value = loss(logits, labels, targets)
    return logits, value, tape.gradient(value, x)


@compiled
def _gradients(
    classifier: Classifier, x: Any, labels: Any, targets: Any, any_wrong: bool, **options: Any
) -> tuple:
    logits, value, gradient = loss_gradient(classifier, x, labels, targets, **options)
    margins = margin(logits, labels, targets)
    if any_wrong:
        wrong = margin(logits, labels, tf.zeros_like(targets) + NO_TARGET)
        margins = tf.where(wrong > 0, wrong, margins)
    return logits, value, gradient, margins


@compiled
def _margins(classifier: Classifier, x: Any, labels: Any, targets: Any) -> tuple:
    logits = classifier.forward(x)
    return logits, margin(logits, labels, targets)
