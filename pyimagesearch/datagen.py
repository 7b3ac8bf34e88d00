"""FGSM adversaries in bulk: the defense tutorial's two generators, and a whole split."""

from collections.abc import Iterator
from dataclasses import replace

import keras
import numpy as np
from numpy.typing import ArrayLike

from .datasets.splits import Split
from .errors import InputError
from .fgsm import generate_image_adversary

Batches = Iterator[tuple[np.ndarray, np.ndarray]]


def generate_adversarial_batch(
    model: keras.Model,
    total: int,
    images: ArrayLike,
    labels: ArrayLike,
    dims: tuple[int, int, int],
    eps: float = 0.01,
    *,
    clip: bool = False,
) -> Batches:
    """Endless (adversaries, labels), each from `total` images drawn without replacement."""
    return generate_mixed_adverserial_batch(model, total, images, labels, dims, eps, 0, clip=clip)


def generate_mixed_adverserial_batch(
    model: keras.Model,
    total: int,
    images: ArrayLike,
    labels: ArrayLike,
    dims: tuple[int, int, int],
    eps: float = 0.01,
    split: float = 0.5,
    *,
    clip: bool = False,
) -> Batches:
    """Endless shuffled batches: a share `split` of normal images, and adversaries for the rest.

    Each batch is made when it is asked for, against the model as it is then. The draws follow
    `np.random.seed`.
    """
    images, labels = np.asarray(images), np.asarray(labels)
    if len(images) != len(labels):
        raise InputError(f"there are {len(images)} images but {len(labels)} labels")
    if not 0 < total <= len(images):
        raise InputError(f"cannot draw {total} different images from {len(images)}; lower total")
    if not 0 <= split <= 1:
        raise InputError(f"split is the share of normal images, from 0 to 1, not {split}")
    rng = np.random.default_rng(np.random.randint(2**31))

    while True:
        drawn = rng.choice(len(images), total, replace=False)
        x, y = images[drawn].reshape(total, *dims).astype(np.float32), labels[drawn]
        attacked = rng.permutation(total)[int(total * split) :]
        if len(attacked):
            x[attacked] = generate_image_adversary(model, x[attacked], y[attacked], eps, clip=clip)
        yield x, y


def adversarial_split(model: keras.Model, split: Split, eps: float) -> Split:
    """Every image's adversary against the model as it is now. Only the signs take up memory."""
    signs = np.concatenate(
        [
            np.sign(generate_image_adversary(model, images, labels, 1) - images).astype(np.int8)
            for images, labels in split.chunks()
        ]
    )
    # An adversary counts as the image that it was made from, so the digests stay.
    return replace(
        split.with_digests(), read=lambda rows: split.read(rows) + np.float32(eps) * signs[rows]
    )
