"""Interval bound propagation: a proof that no L-infinity change within eps can alter a class.

Gowal et al., "On the Effectiveness of Interval Bound Propagation for Training Verifiably Robust
Models" (2018), https://arxiv.org/abs/1810.12715. A box of inputs is pushed through the network,
layer by layer, as a centre and a radius.
"""

from __future__ import annotations  # or the fields' types would load TensorFlow

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..budget import per_image
from ..classifier import Classifier
from ..classifier.chains import Link, chain_of
from ..speed.imports import keras, tf
from ..speed.traces import in_batches

Box = tuple[Any, Any]  # centre, radius

# By name: a chain has only Keras's own layers.
_AFFINE = ("Conv2D", "Dense", "BatchNormalization", "Rescaling")
_MONOTONE = ("MaxPooling2D", "GlobalMaxPooling2D", "ReLU")
_AVERAGING = ("AveragePooling2D", "GlobalAveragePooling2D")
_REARRANGING = ("Flatten", "Reshape", "ZeroPadding2D")
_IDLE = ("Dropout", "SpatialDropout2D", "Activation")
_KNOWN = (*_AFFINE, *_MONOTONE, *_AVERAGING, *_REARRANGING, *_IDLE)
_ROUNDOFF = 2.0**-24  # of one float32 operation
_VALUES_AT_ONCE = 8_000_000  # in the widest tensor of a batch
_WIDEST_GAP, _BISECTIONS = 1000, 10  # a proof this far below the example is found, to within 1%


def is_provable(classifier: Classifier, shape: tuple[int, ...]) -> bool:
    """Whether we know the bounds of this model, for images of this `shape`.

    It must be a float32 chain of known layers. And with eps 0, where the box is a point, the
    bounds must give the model's own logits.
    """
    chain = chain_of(classifier.model)
    if not chain or callable(classifier.pipeline.preprocess) or not all(map(_is_plain, chain)):
        return False
    *hidden, last = (link.layer for link in chain)
    plain = (keras.activations.linear, keras.activations.relu)
    if any(_kind(layer) not in _KNOWN or _activation(layer) not in plain for layer in hidden):
        return False
    # Several sigmoids can saturate into a tie that the logits do not show.
    head = (
        keras.activations.sigmoid
        if classifier.model.output_shape[-1] == 1
        else keras.activations.softmax
    )
    if _kind(last) == "Softmax":
        known_head = head is keras.activations.softmax
    else:
        known_head = _kind(last) in _KNOWN and _activation(last) in (*plain, head)
    return known_head and _reproduces_logits(classifier, shape)


def _reproduces_logits(classifier: Classifier, shape: tuple[int, ...]) -> bool:
    noise = np.random.default_rng(0).random((2, *shape), dtype=np.float32)
    logits, bounds = classifier.logits(noise), partial(worst_logits, classifier, eps=0, roundoff=0)
    ours = in_batches(bounds, (noise, np.zeros(len(noise), int)))
    tolerance = 1e-4 * max(np.abs(logits).max(), 1)
    return ours.shape == logits.shape and np.allclose(ours, logits - logits[:, :1], 0, tolerance)


def proved(classifier: Classifier, images: np.ndarray, labels: np.ndarray, eps: Any) -> np.ndarray:
    """For each image, whether every image within eps, or its own eps, is sure to get its label."""
    _, last = _body_and_last(classifier.model)
    spread = math.prod(last.kernel.shape) if last else classifier.classes**2  # see `worst_logits`
    widest = max(spread, 40 * images[0].size)  # a hidden layer has some 40 channels
    radii = per_image(np.full(len(images), eps, np.float32), images)
    arrays, size = (np.asarray(images, np.float32), labels, radii), _VALUES_AT_ONCE // widest
    gaps = in_batches(partial(worst_logits, classifier), arrays, max(size, 1))
    gaps[np.arange(len(labels)), labels] = -np.inf
    return gaps.max(axis=1) < -1e-5  # a smaller margin could round to a softmax tie


def proved_distances(
    classifier: Classifier, images: np.ndarray, labels: np.ndarray, broken_at: np.ndarray
) -> np.ndarray:
    """For each image, the largest eps that can be proved, by bisection; or else 0."""
    high = np.minimum(broken_at, 1).astype(np.float32)
    low, best = high / _WIDEST_GAP, np.zeros(len(images))
    for _ in range(_BISECTIONS):
        holds = proved(classifier, images, labels, middle := np.sqrt(low * high))
        low, high = np.where(holds, middle, low), np.where(holds, high, middle)
        best[holds] = middle[holds]
    return best


def worst_logits(
    classifier: Classifier,
    x: tf.Tensor,
    labels: tf.Tensor,
    eps: Any,
    momentum: float | None = None,
    roundoff: float = _ROUNDOFF,
) -> tf.Tensor:
    """(n, classes): upper bounds on each class's logit minus the label's, within eps of x.

    They allow for a `roundoff` in each operation, ours and the model's. With a `momentum`,
    this is a training pass, and BatchNorm's statistics move.
    """
    reach = eps * (1 + 1e-5) + 1e-6 if roundoff else eps  # as far as `Budget.allows`
    low, high = (classifier.prepare(tf.clip_by_value(x + side, 0, 1)) for side in (-reach, reach))
    centre, radius = _widen(_between(low, high), 4 * roundoff)
    if roundoff:  # taking a mean off leaves an error as large as the mean's own
        radius += 4 * roundoff * tf.abs(classifier.prepare(tf.zeros_like(x)))
    box = centre, radius

    chain, last = _body_and_last(classifier.model)
    for layer, _, training in chain:
        learns = layer.trainable and training is None
        box = _through(layer, box, roundoff, momentum if learns else None)
    centre, radius = (tf.reshape(part, [-1, part.shape[1:].num_elements()]) for part in box)

    if last:
        kernel, bias = tf.convert_to_tensor(last.kernel), _bias(last) + tf.zeros(last.units)
    else:
        kernel, bias = tf.eye(centre.shape[1]), tf.zeros(centre.shape[1])
    if kernel.shape[1] == 1:
        kernel, bias = tf.pad(kernel, [[0, 0], [1, 0]]), tf.pad(bias, [[1, 0]])
    rows = tf.transpose(kernel)  # (classes, features)
    spread = tf.abs(rows - tf.gather(rows, labels)[:, None])  # (n, classes, features)
    logits = centre @ kernel + bias
    magnitude = (tf.abs(centre) + radius) @ tf.abs(kernel) + tf.abs(bias)
    error = _error_rate(kernel.shape[0], roundoff) * magnitude
    label_low = tf.gather(logits - error, labels, batch_dims=1)[:, None]
    return logits + error - label_low + tf.linalg.matvec(spread, radius)


def _body_and_last(model: keras.Model) -> tuple[list[Link], keras.Layer | None]:
    """A last dense layer is kept apart: bounding its differences directly is tighter."""
    chain = [link for link in chain_of(model) or () if not _passes_logits(link.layer)]
    if chain:
        last, rank, _ = chain[-1]
        if _kind(last) == "Dense" and rank == 2 and _activation(last) is not keras.activations.relu:
            return chain[:-1], last
    return chain, None


def _through(layer: keras.Layer, box: Box, roundoff: float, momentum: float | None) -> Box:
    centre, radius = box
    if _kind(layer) in _AFFINE:
        box = _through_affine(layer, box, roundoff, momentum)
    elif _kind(layer) in _AVERAGING:
        centre, radius = _widen(box, _error_rate(math.prod(centre.shape[1:3]), roundoff))
        box = layer(centre), layer(radius)
    elif _kind(layer) in _REARRANGING:
        box = layer(centre), layer(radius)
    elif _kind(layer) in _MONOTONE:
        box = _through_monotone(layer, box, roundoff)
    if _activation(layer) is keras.activations.relu:
        box = _through_monotone(tf.nn.relu, box, roundoff)
    return box


def _through_monotone(function: Callable[..., tf.Tensor], box: Box, roundoff: float) -> Box:
    centre, radius = _widen(box, 2 * roundoff)
    return _widen(_between(function(centre - radius), function(centre + radius)), 4 * roundoff)


def _through_affine(layer: keras.Layer, box: Box, roundoff: float, momentum: float | None) -> Box:
    """The centre goes through the weights, the radius through their absolute values."""
    apply: Callable[..., tf.Tensor] = tf.multiply
    terms = 1
    if _kind(layer) == "BatchNormalization":
        mean, variance = layer.moving_mean, layer.moving_variance
        if momentum is not None:  # statistics of the centres, which spares a clean pass
            mean, variance = tf.nn.moments(box[0], list(range(box[0].shape.rank - 1)))
            for moving, new in ((layer.moving_mean, mean), (layer.moving_variance, variance)):
                moving.assign(momentum * moving + (1 - momentum) * new)
        weights = tf.math.rsqrt(variance + layer.epsilon) * (layer.gamma if layer.scale else 1.0)
        offsets = [layer.beta if layer.center else 0.0, -mean * weights]
    elif _kind(layer) == "Rescaling":
        weights, offsets = tf.cast(layer.scale, tf.float32), [tf.cast(layer.offset, tf.float32)]
    else:
        apply = layer.convolution_op if _kind(layer) == "Conv2D" else tf.matmul
        weights, offsets = tf.convert_to_tensor(layer.kernel), [_bias(layer)]
        terms = math.prod(weights.shape[:-1])

    rate = _error_rate(terms, roundoff)
    centre, radius = _widen(box, rate)
    radius = apply(radius, tf.abs(weights))
    if rate:
        radius += rate * sum(tf.abs(offset) for offset in offsets)
    return apply(centre, weights) + sum(offsets), radius


def _error_rate(terms: int, roundoff: float) -> float:
    """A sum of n products is off by at most about n roundoffs of the sum of their sizes.

    That happens three times: in the model, in our centre and in our radius.
    """
    return 3 * (terms + 8) * roundoff


def _widen(box: Box, rate: float) -> Box:
    centre, radius = box
    return (centre, radius + rate * (tf.abs(centre) + radius)) if rate else box


def _between(low: tf.Tensor, high: tf.Tensor) -> Box:
    return (high + low) * 0.5, (high - low) * 0.5


def _kind(layer: keras.Layer) -> str:
    return type(layer).__name__


def _bias(layer: keras.Layer) -> Any:
    return layer.bias if layer.use_bias else 0.0


def _activation(layer: keras.Layer) -> Callable[..., Any]:
    return getattr(layer, "activation", keras.activations.linear)


def _passes_logits(layer: keras.Layer) -> bool:
    """Layers that do nothing in inference, and a final softmax or sigmoid."""
    return _kind(layer) in (*_IDLE, "Softmax") and _activation(layer) is not keras.activations.relu


def _is_plain(link: Link) -> bool:
    layer = link.layer
    if link.training:
        return False
    if _kind(layer) in ("BatchNormalization", "Softmax"):
        return layer.axis in (-1, link.rank - 1)
    if _kind(layer) == "ReLU":
        return layer.threshold == 0
    return getattr(layer, "data_format", "channels_last") == "channels_last"
