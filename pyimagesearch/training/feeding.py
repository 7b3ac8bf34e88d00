"""Turning users' training data into what `fit` and validation need."""

from typing import TypeAlias

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from ..errors import InputError
from ..splits import Split, as_split, from_arrays, is_channels_first, white_level

Data: TypeAlias = Split | tuple[ArrayLike, ArrayLike] | tf.data.Dataset

_VALIDATION_IMAGES = 2000


def training_and_validation(
    data: Data, validation: Data | None, batch_size: int, seed: int
) -> tuple[tf.data.Dataset, Split]:
    """Batches of (0-1 images, integer labels) of a known length, and the validation images.

    A `tf.data` pipeline may reshuffle, so no part of it can be held out: without `validation`,
    its first batches stand in.
    """
    if isinstance(data, tf.data.Dataset):
        return _standardised(data), _as_split(data if validation is None else validation)
    split = _as_split(data)
    if validation is not None:
        return batches(split, batch_size, seed), _as_split(validation)
    if len(split) < 20:
        raise InputError(f"{len(split)} images are too few to train and validate on; 20 at least")
    training, held_out = split.hold_out(min(len(split) // 10, _VALIDATION_IMAGES), seed)
    return batches(training, batch_size, seed), held_out


def batches(split: Split, size: int, seed: int) -> tf.data.Dataset:
    """Shuffled afresh each epoch, and read only when needed."""
    labels = tf.constant(split.labels, tf.int32)

    def load(positions: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        images = tf.numpy_function(split.read, [positions], tf.float32, stateful=False)
        return tf.ensure_shape(images, [None, *split.shape]), tf.gather(labels, positions)

    # A last batch of a few images would upset BatchNorm; the shuffle leaves out others each time.
    order = tf.data.Dataset.range(len(split)).shuffle(len(split), seed)
    size = min(size, len(split))
    blocks = order.batch(max(split.chunk_size // 4 // size, 1) * size).map(load).prefetch(1)
    feed = blocks.rebatch(size, drop_remainder=True)  # few, large reads keep Python out of the way
    feed = feed.apply(tf.data.experimental.assert_cardinality(len(split) // size))
    # There is nothing to tune, and an epoch's end can wait seconds for the tuner's thread.
    options = tf.data.Options()
    options.autotune.enabled = False
    return feed.with_options(options)


def _as_split(data: Data) -> Split:
    return as_split(_first_images(data) if isinstance(data, tf.data.Dataset) else data)


def _first_images(dataset: tf.data.Dataset) -> tuple[np.ndarray, np.ndarray]:
    spec = dataset.element_spec
    if not isinstance(spec, tuple) or len(spec) != 2 or spec[1].shape.rank == 0:
        raise InputError("the data set must yield batches of (images, labels); call .batch(128)")
    return next(dataset.rebatch(_VALIDATION_IMAGES).as_numpy_iterator())


def _standardised(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Scale and shape every batch the way that the first images call for."""
    images, labels = _first_images(dataset)
    sample, white = from_arrays(images, labels), white_level(images)
    one_hot, transposed = labels.size > len(images), is_channels_first(images.shape[1:])

    def convert(x: tf.Tensor, y: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        x = tf.transpose(x, [0, 2, 3, 1]) if transposed else x
        y = tf.argmax(y, axis=-1) if one_hot else y
        x = tf.reshape(tf.cast(x, tf.float32) / white, [-1, *sample.shape])
        return x, tf.reshape(tf.cast(y, tf.int32), [-1])

    length = int(dataset.cardinality())
    if length == tf.data.INFINITE_CARDINALITY:
        raise InputError("the data set is endless; remove .repeat(), or .take() one epoch of it")
    if length == tf.data.UNKNOWN_CARDINALITY:  # the schedules need to know
        length = sum(1 for _ in dataset)
    return dataset.map(convert).apply(tf.data.experimental.assert_cardinality(length))
