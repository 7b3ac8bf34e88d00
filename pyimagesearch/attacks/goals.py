"""What an attack is after, and how near it has come."""

import numpy as np
from numpy.typing import ArrayLike

from ..classifier import Classifier
from ..errors import InputError
from ..losses import NO_TARGET, Loss
from .loop import State


def goal(images: ArrayLike, labels: ArrayLike, targets: ArrayLike | None) -> State:
    """The checked inputs of an attack. One label or target serves for all images."""
    clean = np.asarray(images, np.float32)
    if not clean.size or not 0 <= clean.min() <= clean.max() <= 1:
        raise InputError("attacks take a batch of images in 0-1; divide 8-bit pixels by 255")
    state = {"clean": clean, "targets": np.full(len(clean), NO_TARGET)}
    for name, given in (("labels", labels), ("targets", targets)):
        if given is not None:
            classes = np.ravel(given)
            if (
                classes.dtype.kind not in "iu"
                or len(classes) not in (1, len(clean))
                or min(classes) < 0
            ):
                raise InputError(f"{name} must hold one class index for each image")
            state[name] = np.broadcast_to(classes.astype(int), len(clean))
    return state


def check_classes(logits: np.ndarray, classes: np.ndarray) -> None:
    if classes.max() >= logits.shape[1]:
        raise InputError(
            f"there is a label or target {classes.max()}, "
            f"but the model's classes run from 0 to {logits.shape[1] - 1}"
        )


def lead(logits: np.ndarray, labels: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The logit margin by which each image has reached (positive) or missed its goal."""
    check_classes(logits, np.maximum(labels, targets))
    rows = np.arange(len(logits))
    classes = np.where(targets == NO_TARGET, labels, targets)
    others = logits.copy()
    others[rows, classes] = -np.inf
    gap = others.max(axis=1) - logits[rows, classes]
    # A hair's margin could flip with the batch size, so it does not count yet.
    return np.where(targets == NO_TARGET, gap, -gap) - 1e-5 * np.abs(logits).max(axis=1)


def measure_gradient(
    classifier: Classifier, loss: Loss, state: State, any_wrong: bool = False, smooth: bool = False
) -> State:
    """The loss, its gradient and the lead. With `any_wrong`, targets only steer."""
    labels, targets = state["labels"], state["targets"]
    logits, value, gradient = classifier.gradient(loss, state["x"], labels, targets, smooth=smooth)
    ahead = lead(logits, labels, targets)
    if any_wrong:
        wrong = lead(logits, labels, np.full_like(targets, NO_TARGET))
        ahead = np.where(wrong > 0, wrong, ahead)
    gradient[np.isnan(gradient)] = 0
    return {"loss": value, "gradient": gradient, "lead": ahead}
