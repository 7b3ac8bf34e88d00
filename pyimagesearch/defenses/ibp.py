"""Interval training (Gowal et al., 2018): the loss is that of the worst case within eps."""

from dataclasses import replace
from functools import partial

from ..classifier import Classifier
from ..errors import InputError
from ..robustness.proofs import is_provable, proved, worst_logits
from ..speed.imports import keras
from .recipes import Defense, Recipe, longer


def check(classifier: Classifier, shape: tuple[int, ...]) -> None:
    if not is_provable(classifier, shape):
        raise InputError(
            "ibp needs a plain chain of float32 convolution, dense, BatchNorm, ReLU and pooling "
            "layers; use pgd for this model"
        )


def initialise(network: keras.Sequential) -> None:
    from ..simplecnn import start_sparse

    start_sparse(network)


def recipe(eps: float) -> Recipe:
    """By Adam: in the same time, Muon proved a point less."""
    return Recipe("large", epochs=40, learning_rate=3e-3, overshoot=1.08, ramp=0.35)


def high_effort(recipe: Recipe) -> Recipe:
    return replace(longer(recipe), arch="wide", epochs=26, batch_size=256, overshoot=1.15)


DEFENSE = Defense(
    recipe,
    high_effort=high_effort,
    logits=partial(worst_logits, roundoff=0),
    is_robust=proved,
    check=check,
    initialise=initialise,
)
