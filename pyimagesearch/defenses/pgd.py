"""Adversarial training (Madry et al., 2018): each image is replaced by its PGD adversary."""

from dataclasses import replace
from typing import Any

from ..attacks.goals import loss_gradient
from ..budget import linf_step
from ..classifier import Classifier
from ..losses import NO_TARGET, cross_entropy
from ..speed.imports import keras, tf
from .recipes import NEARLY_LINEAR, Defense, Recipe, longer

_WIDE_EPS = 0.15  # past this, the tutorial's network is too small to resist
_WIDE_LEAD = 9  # there, images that lead by less hold over nine tenths of the attack's loss
_SMALL_EPS = 4.5 / 255
_TUNING_RATE, _SHALLOWEST = 0.03, 8  # shared among the layers, since their changes add up
_SHORTENING = 0.8  # of the attack's steps, in all: there are few, so they begin long


def recipe(eps: float) -> Recipe:
    """At a wide eps a network learns to dodge a short attack, so steps pay more than epochs."""
    if eps <= _WIDE_EPS:
        small = Recipe("simple", epochs=12, learning_rate=1e-2, muon=True, easy_lead=5)
        return replace(small, attack_steps=3, overshoot=1.3, ramp=0.15)
    large = Recipe("large", epochs=7, learning_rate=1e-2, muon=True, shift=1 / 28)
    return replace(large, attack_steps=12, overshoot=1.25, ramp=0.25, settling=0.3)


def colour(eps: float) -> Recipe:
    """Shifts and mirrors make more of few photos. Against a small eps, one step will do."""
    attack = recipe(eps)
    if eps <= NEARLY_LINEAR:
        attack = Recipe("photo", epochs=10, learning_rate=5e-3, warm_up=0.1, muon=True)
        attack = replace(attack, attack_steps=1, noise=2, ramp=0.3)
    return replace(attack, arch="photo", shift=1 / 16, mirrors=True, validation_images=500)


def high_effort(recipe: Recipe) -> Recipe:
    if recipe.arch != "photo":
        lead = recipe.easy_lead or _WIDE_LEAD
        return replace(longer(recipe), arch="deep", epochs=28, easy_lead=lead)
    recipe = replace(longer(recipe), arch="deep-photo", epochs=18, shift=1 / 8, ramp=0.15)
    return replace(recipe, overshoot=max(recipe.overshoot, 1.15), validation_images=1000)


def tuning(eps: float, depth: int) -> Recipe:
    """Against a small eps, one long step from a random start will do (Wong et al., 2020). Against
    a somewhat larger one it needs more noise (de Jorge et al., 2022)."""
    rate = _TUNING_RATE / max(depth, _SHALLOWEST)
    attack = replace(recipe(eps), learning_rate=rate, ramp=0.2, muon=False, easy_lead=0, settling=0)
    if eps <= _SMALL_EPS:
        attack = replace(attack, attack_steps=1, stride=1.25, overshoot=0.8, smoothing=0.1)
        attack = replace(attack, ramp=0.05, warm_up=0.4)
    elif eps <= NEARLY_LINEAR:
        attack = replace(attack, attack_steps=1, noise=2, overshoot=1.0)
    sizes: dict[str, Any] = {"batch_size": 64, "validation_images": 128, "fewest_steps": 150}
    return replace(attack, shift=1 / 8, mirrors=True, fine_tunes=True, epochs=12, **sizes)


def examples(classifier: Classifier, images: Any, labels: Any, eps: Any, recipe: Recipe) -> Any:
    noise = (recipe.noise or 1) * eps * tf.random.uniform(tf.shape(images), -1, 1)
    x = tf.clip_by_value(images + noise, 0, 1)
    centre = x if recipe.noise else images
    no_targets = tf.fill(tf.shape(labels), NO_TARGET)
    for step in range(recipe.attack_steps):
        *_, gradient = loss_gradient(classifier, x, labels, no_targets, cross_entropy)
        size = recipe.stride * eps * (1 - _SHORTENING * step / recipe.attack_steps)
        x = linf_step(centre, x, gradient, size, eps, keras.ops)
    return x


DEFENSE = Defense(recipe, tuning, colour, high_effort, examples=examples)
