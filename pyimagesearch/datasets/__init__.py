"""Labelled images on disk: the bundled MNIST, .npz files, IDX files, or a folder for each class.

MNIST is by Yann LeCun, Corinna Cortes and Christopher Burges (CC BY-SA 3.0).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..files import PathLike
from ..images.pipeline import Pipeline
from .arrays import holds_arrays, read_arrays
from .folders import Decoding, read_folders
from .splits import Reading, Split

MNIST = Path(__file__).with_name("mnist.npz")


@dataclass(frozen=True)
class Dataset:
    train: Split | None  # None where the data is all one part
    test: Split
    notes: tuple[str, ...] = ()  # what was left out, and why

    @property
    def test_size(self) -> int:
        """How many images `for_training` sets aside: of undivided data, a fifth."""
        return len(self.test) if self.train else len(self.test) // 5

    def limited(self, count: int) -> Dataset:
        """A fair sample, with `count` images to train on and about a fifth as many to test."""
        if self.train:
            return replace(self, train=self.train.first(count), test=self.test.first(count // 5))
        return replace(self, test=self.test.first(count + count // 4))

    def for_training(self) -> tuple[Split, Split]:
        """Training images, and test images that are not among them. This reads every image."""
        if not self.train and len(self.test) < 25:
            raise InputError(f"{len(self.test)} images are too few to train on; 25 at least")
        if self.train:
            train, test = self.train.cached(), self.test.cached().with_digests()
        else:
            train, test = self.test.cached().with_digests().hold_out(self.test_size)
        return train, _some_of(replace(test.without(train.digests), for_training_only=False))


def load_data(
    path: PathLike | None = None,
    *,
    shape: tuple[int | None, ...] = (None, None, None),
    classes: Sequence[str] | None = None,
    on_white: bool = False,
    rows_as_stored: bool = False,
    ignore: PathLike | None = None,
    crop: float | None = None,
    photo_side: int | None = None,
    pipeline: Pipeline | None = None,
) -> Dataset:
    """By default MNIST. Test images that are copies of training images are left out.

    Class folders are read when needed, as RGB or grey images of `shape`, and numbered in the order
    of `classes`, or else alphabetically as Keras does. Transparency is dropped, as Keras drops
    it, or put `on_white` for a model from the training script. The folder `ignore` is not data.
    `rows_as_stored` keeps the order of flat rows, for a model that takes them flat.
    `robustness.data_for` sets all of this, and the last three, from a `Classifier`.
    """
    source, notes = Path(path or MNIST), list[str]()
    if not source.exists():
        raise InputError(f"there is no file or folder {source}; check --data")
    if holds_arrays(source):
        train, test = read_arrays(source, Reading(rows_as_stored, pipeline), notes)
        copies = np.zeros(len(test), bool)
        if train and source != MNIST:  # which has none
            copies = np.isin(test.digests, train.digests)
    else:
        decoding = Decoding(shape, on_white, crop, photo_side)
        train, test, copies = read_folders(source, decoding, classes, ignore, notes)
    if copies.any():
        notes.append(copies_note(int(copies.sum())))
        test = _some_of(test.select(np.flatnonzero(~copies)))
    return Dataset(train and replace(train, for_training_only=True), test, tuple(notes))


def copies_note(count: int) -> str:
    return f"left out: {count} test images that are also training images"


def _some_of(test: Split) -> Split:
    if not len(test):
        raise InputError("every test image is also a training image; give other test images")
    return test
