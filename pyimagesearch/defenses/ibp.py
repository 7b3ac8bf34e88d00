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
    return Recipe("large", epochs=40, learning_rate=1e-2, overshoot=1.08, ramp=0.35, muon=True)


def wider(recipe: Recipe) -> Recipe:
    return replace(longer(recipe), arch="wide", epochs=30)


DEFENSE = Defense(
    recipe,
    wider=wider,
    logits=partial(worst_logits, roundoff=0),
    is_robust=proved,
    check=check,
    initialise=initialise,
)
