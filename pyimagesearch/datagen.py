"""The defense tutorial's two generators of FGSM adversaries."""

from collections.abc import Iterator

import keras
import numpy as np
from numpy.typing import ArrayLike

from .errors import InputError
from .fgsm import generate_image_adversary

Batches = Iterator[tuple[np.ndarray, np.ndarray]]


def generate_adversarial_batch(
    model: keras.Model,
    total: int,
    images: ArrayLike,
    labels: ArrayLike,
    dims: tuple[int, ...],
    eps: float = 0.01,
    *,
    clip: bool = False,
) -> Batches:
    """Endless (adversaries, labels), each made against `model` as it is at that moment.

    total: how many of the `images` and `labels` each batch draws, without replacement.
    dims: (height, width, channels) of one image.
    eps, clip: as in `generate_image_adversary`.
    """
    while True:
        x, y = _draw(total, images, labels, dims)
        yield generate_image_adversary(model, x, y, eps, clip=clip), y


def generate_mixed_adverserial_batch(
    model: keras.Model,
    total: int,
    images: ArrayLike,
    labels: ArrayLike,
    dims: tuple[int, ...],
    eps: float = 0.01,
    split: float = 0.5,
    *,
    clip: bool = False,
) -> Batches:
    """The same, but a share `split` of each batch stays normal, so that those are not forgotten."""
    if not 0 <= split <= 1:
        raise InputError(f"split is the share of normal images, from 0 to 1, not {split}")
    while True:
        x, y = _draw(total, images, labels, dims)
        attacked = np.random.permutation(total)[int(total * split) :]
        if len(attacked):
            x[attacked] = generate_image_adversary(model, x[attacked], y[attacked], eps, clip=clip)
        yield x, y


def _draw(total: int, images: ArrayLike, labels: ArrayLike, dims: tuple[int, ...]) -> tuple:
    images, labels = np.asarray(images), np.asarray(labels)
    if len(images) != len(labels):
        raise InputError(f"there are {len(images)} images but {len(labels)} labels")
    if not 0 < total <= len(images):
        raise InputError(f"cannot draw {total} different images from {len(images)}; lower total")
    idxs = np.random.choice(len(images), total, replace=False)
    return images[idxs].reshape(total, *dims).astype(np.float32, copy=False), labels[idxs]
