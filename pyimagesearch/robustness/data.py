"""Test data, read the way that a model needs it."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from ..classifier import USUAL_PHOTO, Classifier
from ..classifier.inputs import is_ours
from ..datasets import Dataset, load_data
from ..datasets.names import class_finder, wordnet_id
from ..datasets.splits import Reading, Split, as_split
from ..errors import InputError
from ..files import PathLike
from ..images import fit
from ..utils import imagenet_names


def data_for(
    classifier: Classifier, path: PathLike | None = None, ignore: PathLike | None = None
) -> Dataset:
    """`load_data`, with the model's size, crop and classes."""
    return load_data(
        path,
        shape=classifier.image_shape,
        classes=classifier.names,
        on_white=is_ours(classifier.model),
        rows_as_stored=classifier.takes_rows,
        ignore=ignore,
        crop=classifier.crop,
        photo_side=USUAL_PHOTO[0],
        pipeline=classifier.pipeline,
    )


def split_for(classifier: Classifier, data: Any) -> Split:
    """From a path, `(images, labels)` or a `tf.data.Dataset`. Of a path, it is the test part."""
    if isinstance(data, str | os.PathLike):
        data = data_for(classifier, data).test
    reading = Reading(classifier.takes_rows, classifier.pipeline)
    return as_model_sees(classifier, as_split(data, reading))


def as_model_sees(classifier: Classifier, split: Split) -> Split:
    """With the model's numbers for classes that the data names, and larger arrays cropped."""
    names = classifier.names
    if not names and split.names and all(map(wordnet_id, split.names)):
        names = imagenet_names() if classifier.classes == len(imagenet_names()) else ()
    if names and split.names and split.names != names:
        found = [*map(class_finder(names), split.names)]
        for index in np.unique(split.labels):
            if index >= len(found) or len(found[index]) != 1:
                name = split.names[index] if index < len(found) else index
                raise InputError(f"the data's class {name!r} is not one of the model's; rename it")
        numbers = np.array([indices[0] if indices else -1 for indices in found])
        split = replace(split, labels=numbers[split.labels], names=names)

    shape = classifier.image_shape
    if not classifier.crop or None in shape or split.shape == shape:
        return split

    def read(rows: np.ndarray, whole: Split = split) -> np.ndarray:
        pixels = np.rint(whole.read(rows) * 255).astype(np.uint8)
        fitted = [fit(image, classifier.photo_shape, crop=classifier.crop) for image in pixels]
        return np.stack(fitted) / np.float32(255)

    return replace(split, read=read, shape=classifier.photo_shape, known_digests=None)
