"""Labelled images that are read a batch at a time, wherever they are stored."""

import hashlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .errors import InputError

_VALUES_PER_CHUNK = 4_000_000


@dataclass(frozen=True)
class Split:
    read: Callable[[np.ndarray], np.ndarray]  # positions -> float32 (n, *shape) in 0-1
    labels: np.ndarray  # (n,) class indices
    shape: tuple[int, ...]  # height, width, channels
    names: tuple[str, ...] = ()  # of the classes, where the data names them

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def chunk_size(self) -> int:
        return max(_VALUES_PER_CHUNK // math.prod(self.shape), 1)

    def select(self, positions: np.ndarray) -> Self:
        return replace(
            self, read=lambda inner: self.read(positions[inner]), labels=self.labels[positions]
        )

    def chunks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """(images, labels), a few megabytes at a time."""
        for start in range(0, len(self), self.chunk_size):
            positions = np.arange(start, min(start + self.chunk_size, len(self)))
            yield self.read(positions), self.labels[positions]

    def describe(self) -> str:
        height, width, channels = self.shape
        return f"{len(self)} {'RGB' if channels == 3 else 'grey'} images of {width}x{height}"

    def fingerprint(self) -> str:
        """Tells data sets apart by their labels and a few of their images."""
        images = self.read(np.linspace(0, len(self) - 1, 8).astype(int))
        return hashlib.sha256(self.labels.tobytes() + images.tobytes()).hexdigest()

    def first(self, count: int, seed: int = 0) -> Self:
        """The first images or, where they are stored class by class, a seeded sample."""
        if count >= len(self):
            return self
        if np.count_nonzero(np.diff(self.labels)) >= len(np.unique(self.labels)):
            return self.select(np.arange(count))
        return self.hold_out(count, seed)[1]

    def hold_out(self, count: int, seed: int = 0) -> tuple[Self, Self]:
        """The rest, and a seeded sample of `count` images."""
        order = np.random.default_rng(seed).permutation(len(self))
        return self.select(np.sort(order[count:])), self.select(np.sort(order[:count]))


def as_split(data: Split | tuple[ArrayLike, ArrayLike]) -> Split:
    return data if isinstance(data, Split) else from_arrays(*data)


def from_arrays(images: ArrayLike, labels: ArrayLike) -> Split:
    """Wrap arrays in any usual layout, in 0-1 or 0-255, without copying the images."""
    pixels = _channels_last(np.asarray(images))
    white = np.float32(white_level(pixels))
    return Split(
        read=lambda positions: pixels[positions].astype(np.float32) / white,
        labels=class_indices(labels, len(pixels)),
        shape=pixels.shape[1:],
    )


def class_indices(labels: ArrayLike, count: int) -> np.ndarray:
    """(count,) integers from a vector, a column, a row or one-hot rows."""
    values = np.asarray(labels)
    if values.dtype.kind not in "biuf":
        raise InputError("labels must be numbers; replace each class name by its index")
    if values.size != count:
        if count > 1 and values.shape[:1] != (count,):
            raise InputError(f"there are {count} images but labels of shape {values.shape}")
        rows = values.reshape(count, -1)
        if not np.allclose(rows.sum(axis=1), 1, atol=1e-3):
            raise InputError("each row of one-hot labels must mark exactly one class")
        return rows.argmax(axis=1)
    if not (np.isfinite(values) & (values >= 0) & (values == np.floor(values))).all():
        raise InputError("labels must be whole numbers from 0 up")
    return values.ravel().astype(np.int64)


def square_shape(values: int) -> tuple[int, int, int] | None:
    """The square grey or colour image that a flat vector of this length would hold."""
    for channels in (1, 3):
        side = round((values / channels) ** 0.5)
        if values and side * side * channels == values:
            return (side, side, channels)
    return None


def is_channels_first(shape: tuple[int | None, ...]) -> bool:
    return len(shape) == 3 and shape[0] in (1, 3) and shape[2] not in (1, 3)


def _channels_last(images: np.ndarray) -> np.ndarray:
    if images.dtype.kind not in "biuf" or not images.size:
        raise InputError("the images must be a non-empty array of numbers")
    if images.ndim == 2 and (shape := square_shape(images.shape[1])):
        return images.reshape(-1, *shape)
    if images.ndim == 3:
        return images[..., None]
    if is_channels_first(images.shape[1:]):
        return images.transpose(0, 2, 3, 1)
    if images.ndim == 4 and images.shape[3] in (1, 3):
        return images
    raise InputError(f"images of shape {images.shape} are not (n, height, width, 1 or 3 channels)")


def white_level(images: np.ndarray) -> int:
    low, high = float(images.min()), float(images.max())
    if low >= 0 and high <= 1:
        return 1
    if low >= 0 and images.dtype == np.uint16 and high > 255:
        return 65535
    if low >= 0 and high <= 255 and (images.dtype.kind != "f" or high > 32):
        return 255
    raise InputError(
        f"pixels run from {low:g} to {high:g}; store them in 0-1 or 0-255, not standardised"
    )
