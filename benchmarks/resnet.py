"""ResNet50: our port against timm's model, our gradient against the machine, us against PGD."""

from functools import partial

import numpy as np
import tensorflow as tf
import torch
from inputs import photo_files
from peers import in_batches, pgd_peers
from timing import call, run_named, show
from twins import TimmResNet, to_torch

from pyimagesearch.adversary import Settings, loss_and_gradient
from pyimagesearch.images import fit, read_photo
from pyimagesearch.photo import attack_photos
from pyimagesearch.zoo import load_classifier

PHOTOS = np.stack([fit(read_photo(file).pixels, (224, 224, 3)) for file in photo_files()])
IMAGES = PHOTOS / np.float32(255)


def port() -> None:
    """The logits of 20 photos, here and in timm."""
    ours, theirs = load_classifier().logits(IMAGES), TimmResNet()(to_torch(IMAGES)).numpy()
    same = np.sum(ours.argmax(axis=1) == theirs.argmax(axis=1))
    show(f"largest difference {np.abs(ours - theirs).max():.1e}", f"{same} of 20 classes agree")


def peak() -> None:
    """One batched gradient, against the best float32 matrix product of three libraries."""
    classifier, square = load_classifier(), np.random.default_rng(0).random((2048, 2048), "f")
    products = [lambda m=m: m @ m for m in (square, tf.constant(square), torch.from_numpy(square))]
    best = 2 * 2048**3 / min(call(product)[0] for product in products for _ in range(10))

    layers = [layer for layer in classifier.model.layers if hasattr(layer, "kernel")]
    products_per_image = sum(np.prod([*x.kernel.shape, *x.output.shape[1:-1]]) for x in layers)
    step = partial(loss_and_gradient, classifier, PHOTOS[:16], np.zeros(16, int), np.ones(16, int))
    seconds = min(call(step)[0] for _ in range(6)) / 16
    rate = 4 * products_per_image / seconds  # multiply and add, forward and back
    show(
        f"{seconds * 1e3:.0f} ms a photo",
        f"{rate / 1e9:.0f} of {best / 1e9:.0f} GFLOP/s",
        f"{rate / best:.0%}",
    )


def targeted() -> None:
    """All 20 photos to one target at 2 levels, judged on the rounded pixels."""
    classifier, targets = load_classifier(), np.full(len(PHOTOS), 189)

    def ours(images: np.ndarray, classes: np.ndarray, **options: float) -> np.ndarray:
        photos = np.rint(images * 255).astype(np.uint8)
        results = attack_photos(classifier, photos, classes, Settings(**options))
        return np.stack([result.image for result in results]) / np.float32(255)

    attacks = {"ours": ours, "ours, --confidence 0": partial(ours, confidence=0)}
    attacks |= pgd_peers(classifier, TimmResNet(), 2 / 255, targeted=True)
    for name, attack in attacks.items():
        size = len(PHOTOS) if name.startswith("ours") else 4
        if name in ("ours", "CleverHans"):  # compile first; Foolbox shares CleverHans's model
            attack(IMAGES[-4:], targets[:4])
        seconds, found = call(partial(in_batches, attack, IMAGES, targets, size))
        rounded = np.rint(found * 255)
        scores = classifier.probabilities(rounded / 255)
        show(
            name,
            f"{seconds / len(PHOTOS):.2f} s a photo",
            f"{np.sum(scores.argmax(axis=1) == targets)} on target",
            f"{np.sum(scores[:, 189] >= 0.99)} at 99%",
            f"largest change {np.abs(rounded - PHOTOS).max():.0f}",
        )


if __name__ == "__main__":
    run_named(port, peak, targeted)
