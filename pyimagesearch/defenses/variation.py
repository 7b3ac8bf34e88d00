"""Varying training images before the attack, in ways that keep their class."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from ..classifier import Classifier
from ..datasets.splits import Split
from ..robustness.guessing import skill

_KEPT_IN_A_MIRROR = 0.6  # of a class's right answers, from which it counts as symmetric
_LONG_ENOUGH = 0.25  # of a run, for a new network to tell left from right if that matters


class Mirror(keras.callbacks.Callback):
    """Asks the model, once it knows the task, which classes are `allowed` to be mirrored."""

    def __init__(self, classifier: Classifier, sample: Split) -> None:
        super().__init__()
        self.classifier, self.sample, self.has_asked = classifier, sample, False
        self.classes = classifier.logits(sample.read(np.arange(1))).shape[1]
        self.allowed = tf.Variable(np.zeros(self.classes, np.float32), trainable=False)

    def ask(self) -> None:
        self.allowed.assign(np.float32(mirrorable(self.classifier, self.sample, self.classes)))
        self.has_asked = True

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        if not self.has_asked and epoch >= _LONG_ENOUGH * self.params["epochs"]:
            self.ask()


def mirrorable(classifier: Classifier, sample: Split, classes: int) -> np.ndarray:
    """(classes,): those that the model still knows in a mirror, as it would a cat and not a 2."""
    pairs = [[classifier.predict(v) for v in (x, x[:, :, ::-1])] for x, _ in sample.chunks()]
    (answers, mirrored), labels = np.hstack(pairs), sample.labels
    if skill(answers, labels, classes).guesses:
        return np.zeros(classes, bool)
    right = np.bincount(labels[answers == labels], minlength=classes)
    kept = np.bincount(labels[(answers == labels) & (mirrored == labels)], minlength=classes)
    is_kept = kept >= _KEPT_IN_A_MIRROR * right
    return np.where(right > 0, is_kept, is_kept.all())


def varied(images: Any, shift: float, may_mirror: Any) -> tf.Tensor:
    """Each image moved by up to `shift` of a side, and half the time mirrored if it may be.

    The edge is repeated to fill the gap.
    """
    count = tf.shape(images)[0]
    for axis in (1, 2):
        side = images.shape[axis]
        reach = round(shift * side)
        places = tf.range(side) + tf.random.uniform([count, 1], -reach, reach + 1, tf.int32)
        if axis == 2:
            mirrors = may_mirror & (tf.random.uniform([count]) < 0.5)
            places = tf.where(mirrors[:, None], places[:, ::-1], places)
        images = tf.gather(images, tf.clip_by_value(places, 0, side - 1), axis=axis, batch_dims=1)
    return images
