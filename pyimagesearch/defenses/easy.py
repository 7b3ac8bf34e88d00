"""Leaving easy images out of a step, before they cost an attack.

Where a network is right by a wide margin, the adversary's loss is still near zero, and so is its
gradient. How many images that spares is left to the margin: a fixed share of the hardest would, on
noisy data, be the hopeless ones alone. After Jiang et al., "Accelerating Deep Learning by Focusing
on the Biggest Losers" (2019), https://arxiv.org/abs/1910.00762.
"""

import tensorflow as tf

from ..classifier import Classifier
from ..losses import NO_TARGET, margin

_FEWEST = 32  # for BatchNorm, and so that a network that is sure of everything is still attacked
_UNIT = 16  # each size of batch costs memory of its own


def without_easy(classifier: Classifier, batch: tuple, lead: float) -> tuple:
    """Images, labels and any weights, less those whose class leads by over `lead` logits.

    The count is rounded to the nearest `_UNIT`, so a few near that line fall on its other side.
    """
    images, labels = batch[:2]
    margins = margin(classifier.forward(images), labels, tf.zeros_like(labels) + NO_TARGET)
    hard = tf.math.count_nonzero(margins > -lead, dtype=tf.int32)
    count = tf.maximum((hard + _UNIT // 2) // _UNIT * _UNIT, _FEWEST)
    rows = tf.argsort(margins, direction="DESCENDING")[:count]
    return tuple(tf.gather(part, rows) for part in batch)
