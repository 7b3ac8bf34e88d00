"""What is done differently for a model that is trained already, so that it keeps what it knows.

Its BatchNorm layers learn, since new statistics are much of what makes it robust. All others run
as they do in use, so that augmentation cannot blur an adversary. Images are varied before the
attack instead.
"""

from functools import partial
from typing import Any

import numpy as np

from ..classifier import Classifier
from ..datasets.splits import Split
from ..robustness.guessing import skill
from ..speed.imports import keras, tf

_USUAL_KERNEL = 0.05  # the spread of the weights in a kernel that gets the plain learning rate
_SHIFT = 1 / 8  # of a side, each way
_KEPT_IN_A_MIRROR = 0.6  # of a class's right answers, from which it counts as symmetric


def is_trained(weights: list[keras.Variable]) -> bool:
    """New biases and BatchNorm means are all alike."""
    return any(w.name in ("bias", "moving_mean") and _has_moved(w.numpy()) for w in weights)


def _has_moved(values: np.ndarray) -> bool:
    return bool(np.ptp(values) if values.size > 1 else values.any())


def rate_factor(weight: keras.Variable) -> float:
    """Kernels differ a thousandfold in size, and so must their steps."""
    is_kernel = len(weight.shape) > 1
    return (is_kernel and float(np.std(weight.numpy(), dtype="f")) / _USUAL_KERNEL) or 1.0


def run(part: Any, /, *inputs: Any, memory: int = 0, **options: Any) -> Any:
    """A model, or one `part` of it. With a `memory`, in steps, BatchNorm learns."""
    from ..speed import kernels, products

    x: Any = inputs[0] if inputs else None
    graph = part._functional if type(part) is keras.Sequential else part
    if x is not None and type(graph).__name__ == "Functional":  # a call gives all layers one mode
        each = partial(partial, run, memory=memory)
        outputs = graph._run_through_graph(graph._standardize_inputs(x), each)
        return outputs[0] if isinstance(outputs, list) and len(outputs) == 1 else outputs
    if tf.is_tensor(x) and memory and kernels.can_normalise(part, x.shape.rank):
        return kernels.normalise(part, x, memory)
    if tf.is_tensor(x) and products.is_tiny(part, x):
        return products.convolve(part, x)
    return part(*inputs, **options | ({"training": False} if isinstance(part, keras.Layer) else {}))


def mirrorable(classifier: Classifier, sample: Split) -> np.ndarray:
    """(classes,): those that the model still knows in a mirror, as it would a cat and not a 2."""
    pairs = [[classifier.predict(v) for v in (x, x[:, :, ::-1])] for x, _ in sample.chunks()]
    (answers, mirrored), labels, count = np.hstack(pairs), sample.labels, classifier.classes
    if skill(answers, labels, count).guesses:
        return np.zeros(count, bool)
    right = np.bincount(labels[answers == labels], minlength=count)
    kept = np.bincount(labels[(answers == labels) & (mirrored == labels)], minlength=count)
    is_kept = kept >= _KEPT_IN_A_MIRROR * right
    return np.where(right > 0, is_kept, is_kept.all())


def varied(images: Any, may_mirror: Any) -> tf.Tensor:
    """Each image shifted a little, with its edge repeated, and half the time mirrored if it may."""
    count = tf.shape(images)[0]
    for axis in (1, 2):
        side = images.shape[axis]
        reach = round(_SHIFT * side)
        places = tf.range(side) + tf.random.uniform([count, 1], -reach, reach + 1, tf.int32)
        if axis == 2:
            mirrors = may_mirror & (tf.random.uniform([count]) < 0.5)
            places = tf.where(mirrors[:, None], places[:, ::-1], places)
        images = tf.gather(images, tf.clip_by_value(places, 0, side - 1), axis=axis, batch_dims=1)
    return images


def class_weights(labels: np.ndarray, classes: int) -> np.ndarray:
    """Each class counts the same. Or else always naming the largest is the easy way to resist."""
    counts = np.bincount(labels, minlength=classes)
    return (len(labels) / np.count_nonzero(counts) / np.maximum(counts, 1)).astype(np.float32)
