"""What attacks maximise. Each loss maps (logits, labels, targets) to one value an image.

A target of `NO_TARGET` means that any wrong class will do. Everything is computed from logits in
log space: the gradient through a saturated softmax is zero, and would spare confident images.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .errors import InputError
from .speed.imports import tf

Loss = Callable[[Any, Any, Any], Any]
NO_TARGET = -1
DLR_CLASSES = 4  # the ratio is scaled by the third and fourth logits
_HAIR = 1e-5  # of the largest logit: a margin that could flip with the size of the batch


def cross_entropy(logits: tf.Tensor, labels: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """Cross-entropy as log-odds: the same ordering and gradient direction, but never flat."""
    return _contest(tf.reduce_logsumexp, logits, labels, targets)


def margin(logits: tf.Tensor, labels: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """By how many logits the goal is reached (positive) or missed (Carlini and Wagner, 2017)."""
    hair = _HAIR * tf.stop_gradient(tf.reduce_max(tf.abs(logits), axis=1))
    gap = _contest(tf.reduce_max, logits, labels, targets) - hair
    no_answer = tf.math.is_nan(gap) & (targets == NO_TARGET)  # which is not the right answer
    return tf.where(no_answer, 1.0, gap)


def rival_gap(logits: tf.Tensor, labels: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """The logit of the target, or else of the likeliest wrong class, minus the label's."""
    return own(logits, or_runner_up(targets, logits, labels)) - own(logits, labels)


def dlr(logits: tf.Tensor, labels: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """Difference of logits ratio (Croce and Hein, 2020), which ignores the scale of the logits."""
    gap = rival_gap(logits, labels, targets)
    if logits.shape[1] < DLR_CLASSES:
        return gap
    top = tf.math.top_k(logits, DLR_CLASSES).values
    return gap / (top[:, 0] - (top[:, 2] + top[:, 3]) / 2 + 1e-12)


def or_runner_up(targets: tf.Tensor, logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    """Each target or, where there is none, the likeliest wrong class."""
    runner_up = tf.argmax(others(logits, labels), axis=1, output_type=targets.dtype)
    return tf.where(targets == NO_TARGET, runner_up, targets)


def own(scores: tf.Tensor, classes: tf.Tensor) -> tf.Tensor:
    """(n,): each image's score for its class."""
    return tf.reduce_sum(scores * tf.one_hot(classes, scores.shape[1]), axis=1)


def others(scores: tf.Tensor, classes: tf.Tensor) -> tf.Tensor:
    """(n, classes): the scores, with that of each image's class as good as minus infinity."""
    return scores - 1e30 * tf.one_hot(classes, scores.shape[1])


def per_image_classes(given: Any, images: int) -> np.ndarray:
    """(images,) indices, from one for all images or one for each; `NO_TARGET` from None."""
    indices = np.ravel(NO_TARGET if given is None else given)
    fits = indices.dtype.kind in "iu" and len(indices) in (1, images)
    if not fits or (given is not None and indices.min() < 0):
        raise InputError("labels and targets must hold one class index, from 0 up, for each image")
    return np.broadcast_to(indices, images).astype(np.int64)


def check_classes(count: int, *given: np.ndarray) -> None:
    if (highest := max(indices.max() for indices in given)) >= count:
        raise InputError(f"there is no class {highest}; the model's run from 0 to {count - 1}")


def _contest(
    pool: Callable[..., tf.Tensor], logits: tf.Tensor, labels: tf.Tensor, targets: tf.Tensor
) -> tf.Tensor:
    """The wrong classes against the label or, with a target, the target against the rest."""
    untargeted = targets == NO_TARGET
    classes = tf.where(untargeted, labels, targets)
    gap = pool(others(logits, classes), axis=1) - own(logits, classes)
    return tf.where(untargeted, gap, -gap)
