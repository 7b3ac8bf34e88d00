"""What a defense is made of. Each has a file of its own, and a line in `DEFENSES`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..attacks import pgd
from ..classifier import Classifier

EFFORTS = ("normal", "high")
NEARLY_LINEAR = 8.5 / 255  # an eps within which few steps of an attack do as well as many


@dataclass(frozen=True)
class Recipe:
    """Training settings. Each defense's own were chosen on validation images."""

    arch: str  # the network that the training script builds for it: "simple", or one of `NETWORKS`
    epochs: int
    learning_rate: float  # Adam's, at its peak
    batch_size: int = 128
    overshoot: float = 1.0  # train at this multiple of eps: more for robustness, less for accuracy
    ramp: float = 0.0  # the share of the run over which eps grows from zero
    attack_steps: int = 0
    noise: float = 0.0  # in eps, and on top of it: so that a model cannot learn to dodge one step
    validation_images: int = 2000  # at most
    fine_tunes: bool = False  # a trained model, in the ways of `tuning.py`
    warm_up: float = 0.05  # the share of the run over which the learning rate rises
    stride: float = 1.0  # the attack's first step, in eps
    smoothing: float = 0.0  # the share of each label that is spread over all classes
    shift: float = 0.0  # of a side. With it, images are moved as in `variation.py`.
    mirrors: bool = False  # those too, in the classes that allow it
    fewest_steps: int = 800  # a small data set gets more epochs, so that the schedules have room
    most_epochs: int = 200  # that it gets for that reason
    muon: bool = False  # in place of Adam, for hidden kernels
    easy_lead: float = 0.0  # in logits. With it, a step leaves out images as in `easy.py`.
    settling: float = 0.0  # the share of the epochs, at the end, with BatchNorm's statistics fixed

    def batch_size_for(self, images: int) -> int:
        """Few images need more steps from each epoch, which is cheaper than more epochs."""
        are_few = self.epochs * images < self.fewest_steps * self.batch_size
        may_halve = self.fine_tunes or self.batch_size > Recipe.batch_size
        return -(-self.batch_size // 2) if are_few and may_halve else self.batch_size

    def epochs_for(self, steps_per_epoch: int) -> int:
        needed = math.ceil(self.fewest_steps / steps_per_epoch)
        return max(self.epochs, min(needed, self.most_epochs))


def survives_pgd(classifier: Classifier, images: Any, labels: Any, eps: float) -> np.ndarray:
    """A short attack, which is enough to rank epochs."""
    steps, size = (4, eps / 2) if eps <= NEARLY_LINEAR else (20, eps / 4)
    return ~pgd(classifier, images, labels, eps, steps=steps, step_size=size).success


def longer(recipe: Recipe) -> Recipe:
    lengths = ("epochs", "fewest_steps", "most_epochs")
    return replace(recipe, **{name: 2 * getattr(recipe, name) for name in lengths})


@dataclass(frozen=True)
class Defense:
    """Only the recipe is required. What is left out is done as in plain training."""

    recipe: Callable[[float], Recipe]  # for an eps
    tuning: Callable | None = None  # (eps, number of kernels) -> the recipe for a trained model
    colour: Callable[[float], Recipe] | None = None  # the one for a new network on colour images
    high_effort: Callable[[Recipe], Recipe] | None = None  # where we choose the network too
    batches: Callable | None = None  # (classifier, tf.data batches, eps) -> the batches to use
    examples: Callable | None = None  # (classifier, images, labels, eps, recipe) -> images
    logits: Callable | None = None  # (classifier, images, labels, eps, momentum) -> logits
    is_robust: Callable = survives_pgd  # how an epoch is validated
    check: Callable | None = None  # (classifier, image shape) refuses a model that it cannot train
    initialise: Callable | None = None  # (network) redraws the weights of a new one
    builds_on_undefended: bool = False  # whether the script starts from that model
