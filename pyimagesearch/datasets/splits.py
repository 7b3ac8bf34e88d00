"""Labelled images that are read a batch at a time, wherever they are stored."""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..images.arrays import channels_last, to_pixels
from ..images.pipeline import Pipeline
from .names import readable

MAX_CLASSES = 100_000
_VALUES_PER_CHUNK = 4_000_000
_CLASSES_SHOWN = 30
_CACHE_BYTES = 2**30  # 21,000 colour images of 128x128


@dataclass(frozen=True)
class Split:
    read: Callable[[np.ndarray], np.ndarray]  # positions -> float32 (n, *shape) in 0-1
    labels: np.ndarray  # (n,) class indices
    shape: tuple[int, ...]  # height, width, channels
    names: tuple[str, ...] = ()  # of the classes, where the data names them
    origin: str = ""  # in words: where the images are, and how they are read
    for_training_only: bool = False  # by its name
    known_digests: np.ndarray | None = field(default=None, repr=False)
    uncropped: Split | None = field(default=None, repr=False)  # whose digests stand for ours
    files: np.ndarray | None = field(default=None, repr=False)  # (n,) paths, for class folders
    decodes: bool = False  # whether each read opens those files again

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def chunk_size(self) -> int:
        return max(_VALUES_PER_CHUNK // math.prod(self.shape), 1)

    def select(self, positions: np.ndarray) -> Self:
        return replace(
            self,
            read=lambda inner: self.read(positions[inner]),
            labels=self.labels[positions],
            known_digests=None if self.known_digests is None else self.known_digests[positions],
            uncropped=self.uncropped and self.uncropped.select(positions),
            files=None if self.files is None else self.files[positions],
        )

    def cached(self) -> Self:
        """Each file is decoded once and kept, until the cache is full. Others are read anew."""
        if not self.decodes:
            return self
        room = min(_CACHE_BYTES // math.prod(self.shape), len(self))
        pixels, is_kept = np.empty((room, *self.shape), np.uint8), np.zeros(len(self), bool)

        def read(rows: np.ndarray) -> np.ndarray:
            images, known = np.empty((len(rows), *self.shape), np.float32), is_kept[rows]
            images[known] = pixels[rows[known]] / np.float32(255)
            if not known.all():
                images[~known] = self.read(rows[~known])
                new = ~known & (rows < room)
                pixels[rows[new]] = np.rint(images[new] * 255)
                is_kept[rows[new]] = True
            return images

        return replace(self, read=read, decodes=False)

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """All the images and labels at once."""
        return self.read(np.arange(len(self))), self.labels

    def chunks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """(images, labels), a few megabytes at a time."""
        for start in range(0, len(self), self.chunk_size):
            positions = np.arange(start, min(start + self.chunk_size, len(self)))
            yield self.read(positions), self.labels[positions]

    def describe(self) -> str:
        height, width, channels = self.shape
        kind = "RGB" if channels == 3 else "grey"
        return f"{len(self)} {kind} images of {width}x{height}, from {self.origin}"

    def describe_classes(self, names: Sequence[str] = ()) -> str:
        counts = np.bincount(self.labels, minlength=len(names))
        shown = np.flatnonzero((counts > 0) | (len(counts) <= _CLASSES_SHOWN))
        listed = [
            f"{i}={readable(names[i])} ({counts[i]})" if i < len(names) else f"{i} ({counts[i]})"
            for i in shown[:_CLASSES_SHOWN]
        ]
        more = f", and {len(shown) - len(listed)} more" * (len(shown) > len(listed))
        return f"classes (images): {', '.join(listed)}{more}"

    @property
    def digests(self) -> np.ndarray:
        """(n,): what tells the images apart."""
        return np.asarray(self.with_digests().known_digests)

    def with_digests(self) -> Self:
        """This split, which now remembers its digests and hands them on to its selections."""
        if self.known_digests is None:
            chunks = (self.uncropped or self).chunks()
            parts = [np.zeros(0, np.uint64), *(digests_of(x) for x, _ in chunks)]
            object.__setattr__(self, "known_digests", np.concatenate(parts))
        return self

    def without(self, digests: np.ndarray) -> Self:
        return self.select(np.flatnonzero(~np.isin(self.digests, digests)))

    def first(self, count: int, seed: int = 0) -> Self:
        """The first images or, where they would be no fair sample, a seeded one."""
        return self.select(self.first_rows(count, seed))

    def first_rows(self, count: int, seed: int = 0) -> np.ndarray:
        return np.sort(self.sampling_order(count, seed)[:count])

    def sampling_order(self, count: int, seed: int = 0) -> np.ndarray:
        """All the positions, in an order whose first `count` are a fair sample."""
        if count >= len(self) or _looks_shuffled(self.labels, count):
            return np.arange(len(self))
        return self.stratified_order(seed)

    def stratified_order(self, seed: int = 0, least: int = 0) -> np.ndarray:
        """A seeded order: `least` images of each class, then each class at its own steady rate."""
        rng, turn = np.random.default_rng(seed), np.empty(len(self))
        by_class = np.argsort(self.labels, kind="stable")
        for rows in np.split(by_class, np.flatnonzero(np.diff(self.labels[by_class])) + 1):
            rank = rng.permutation(len(rows)) + rng.random()
            turn[rows] = np.where(rank < least, rank - least, rank / len(rows))
        return np.argsort(turn)

    def hold_out(self, count: int, seed: int = 0) -> tuple[Self, Self]:
        """The rest, and a seeded sample of `count` images."""
        order = np.random.default_rng(seed).permutation(len(self))
        return self.cut(order, count)

    def cut(self, order: np.ndarray, count: int) -> tuple[Self, Self]:
        """The rest, and the first `count` images of an `order`."""
        return self.select(np.sort(order[count:])), self.select(np.sort(order[:count]))


def digests_of(images: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each 0-1 image's 8-bit pixels, the same under any name or file format."""
    pixels = np.rint(images * np.float32(255)).astype(np.uint8, order="C")
    hashes = b"".join(hashlib.sha256(image).digest()[:8] for image in pixels)
    return np.frombuffer(hashes, "<u8")


def data_digest(digests: np.ndarray, labels: np.ndarray) -> str:
    """One hash for a set of labelled images, in any order."""
    return hashlib.sha256(np.sort(digests + labels.astype(np.uint64)).tobytes()).hexdigest()


def _looks_shuffled(labels: np.ndarray, count: int) -> bool:
    """The class changes as often as in a shuffle, and the first `count` have the usual mix."""
    classes, indices, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    shares = sizes / len(labels)
    rate = 1 - np.sum(shares**2)  # at which neighbours differ in a shuffle
    changes, pairs = np.count_nonzero(np.diff(labels)), len(labels) - 1
    mixed = changes >= max(pairs * rate - 4 * math.sqrt(pairs * rate), len(classes))
    found = np.bincount(indices[:count], minlength=len(classes))
    chi_square = np.sum((found - count * shares) ** 2 / (count * shares))
    return bool(mixed and chi_square < len(classes) + 4 * math.sqrt(2 * len(classes)))


class Reading(NamedTuple):
    """What a model adds to how its data is read."""

    rows_as_stored: bool = False  # it takes flat rows, so their order is kept
    pipeline: Pipeline | None = None  # which may have been applied to the arrays already


_PLAIN = Reading()


def as_split(data: Any, reading: Reading = _PLAIN) -> Split:
    """From `(images, labels)`, or a batched `tf.data.Dataset` of them."""
    if isinstance(data, Split):
        return data
    if hasattr(data, "element_spec"):
        from .tfdata import spooled

        return spooled(data, reading)
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise InputError("give the data as two arrays, (images, labels), or a tf.data.Dataset")
    return from_arrays(data[0], data[1], reading)


def from_arrays(images: ArrayLike, labels: ArrayLike, reading: Reading = _PLAIN) -> Split:
    """Wrap arrays in any usual layout, in 0-1 or 0-255, without copying the images."""
    pixels, layout = channels_last(np.asarray(images), reading.rows_as_stored)
    scaled, scale = to_pixels(pixels, reading.pipeline)
    return Split(
        read=lambda positions: scaled(pixels[positions].astype(np.float32)).clip(0, 1),
        labels=class_indices(labels, len(pixels)),
        shape=pixels.shape[1:],
        origin=f"{layout}, {scale}",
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
    if not ((values >= 0) & (values < MAX_CLASSES) & (values == np.floor(values))).all():
        raise InputError(f"labels must be whole numbers from 0 up, and below {MAX_CLASSES:,}")
    return values.ravel().astype(np.int64)
