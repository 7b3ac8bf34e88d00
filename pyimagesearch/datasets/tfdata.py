"""A user's `tf.data` pipeline: bringing it to 0-1 images, and picking images out of it."""

import tempfile
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..images.arrays import channels_last, to_pixels
from ..speed.imports import tf
from .splits import Reading, Split, class_indices, digests_of

_FIRST_IMAGES = 2000  # which show how all are stored


class Survey(NamedTuple):
    """One pass over a pipeline."""

    digests: np.ndarray
    labels: np.ndarray
    sizes: list[int]  # of the batches


def standardised(dataset: tf.data.Dataset, reading: Reading) -> tf.data.Dataset:
    """Batches of (0-1 images with channels last, integer labels)."""
    spec = dataset.element_spec
    if not isinstance(spec, tuple) or len(spec) != 2 or spec[1].shape.rank == 0:
        raise InputError(
            "the data set must yield batches of (images, labels); map it to such pairs, and "
            "call .batch(128)"
        )
    if dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise InputError("the data set is endless; remove .repeat(), or .take() one epoch of it")
    images, labels = next(dataset.rebatch(_FIRST_IMAGES).as_numpy_iterator(), ([], []))
    pixels, _ = channels_last(np.asarray(images), reading.rows_as_stored)
    class_indices(labels, len(pixels))
    (scaled, _), one_hot = to_pixels(pixels, reading.pipeline), np.size(labels) > len(pixels)
    _, height, width, channels = pixels.shape
    by_plane = pixels.strides[3] > pixels.strides[2]

    def convert(x: tf.Tensor, y: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        if by_plane:
            x = tf.transpose(tf.reshape(x, [-1, channels, height, width]), [0, 2, 3, 1])
        x = scaled(tf.reshape(tf.cast(x, tf.float32), [-1, height, width, channels]))
        y = tf.argmax(y, axis=-1) if one_hot else y
        return x, tf.reshape(tf.cast(y, tf.int32), [-1])

    return dataset.map(convert)


def spooled(dataset: tf.data.Dataset, reading: Reading) -> Split:
    """One pass, kept in a temporary file: a pipeline may be large, and may shuffle anew."""
    labels, batches = [], standardised(dataset, reading)
    shape = tuple(batches.element_spec[0].shape[1:])
    with tempfile.TemporaryFile() as file:
        for x, y in batches.as_numpy_iterator():
            file.write(x.clip(0, 1).tobytes())  # a resizer may overshoot
            labels.append(y.astype(np.int64))
        file.flush()
        images = np.memmap(file, np.float32, "r").reshape(-1, *shape)
    return Split(
        lambda rows: np.asarray(images[rows]),
        np.concatenate(labels),
        shape,
        names=tuple(getattr(dataset, "class_names", None) or ()),
        origin="a tf.data pipeline",
    )


def survey(dataset: tf.data.Dataset) -> Survey:
    digests, labels = zip(
        *((digests_of(x), y) for x, y in dataset.as_numpy_iterator()), strict=True
    )
    return Survey(np.concatenate(digests), np.concatenate(labels), [*map(len, labels)])


def files_behind(dataset: tf.data.Dataset) -> list[str]:
    """Those of `image_dataset_from_directory`, if the pipeline begins with it."""
    own = getattr(dataset, "file_paths", [])
    return own or [file for earlier in dataset._inputs() for file in files_behind(earlier)]


def sample(dataset: tf.data.Dataset, count: int) -> Split:
    """About `count` images from all along the pipeline, which may be sorted by class."""
    share, rng = count / sum(len(labels) for _, labels in dataset), np.random.default_rng(0)
    return gather(dataset, lambda images: rng.random(len(images)) < share)


def gather(dataset: tf.data.Dataset, wanted: Callable[[np.ndarray], np.ndarray]) -> Split:
    """Read into memory the images that `wanted` marks in each batch."""
    marked = ((x, y, wanted(x)) for x, y in dataset.as_numpy_iterator())
    picked = [(x[mask], y[mask]) for x, y, mask in marked]
    images, labels = map(np.concatenate, zip(*picked, strict=True))
    return Split(images.__getitem__, labels.astype(np.int64), images.shape[1:])


def without(dataset: tf.data.Dataset, digests: np.ndarray, size: int) -> tf.data.Dataset:
    """Full batches of `size`, wherever a shuffle puts the images that are to be left out."""

    def is_wanted(images: np.ndarray) -> np.ndarray:
        return ~np.isin(digests_of(images), digests)

    def thin(x: tf.Tensor, y: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        wanted = tf.ensure_shape(tf.numpy_function(is_wanted, [x], tf.bool, False), [None])
        return tf.boolean_mask(x, wanted), tf.boolean_mask(y, wanted)

    return dataset.map(thin).unbatch().batch(size, drop_remainder=True)
