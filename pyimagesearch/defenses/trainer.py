"""Keras models that wrap a classifier so that `fit` trains it against an adversary."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from ..budget import linf_step
from ..classifier import Classifier
from ..losses import NO_TARGET, Loss, cross_entropy, squared_error
from ..robustness.proofs import worst_logits
from ..speed import kernels
from ..speed.convolutions import input_gradient
from ..zoo.seen import enter_in_ledger
from . import statistics
from .recipes import Recipe

# (classifier, images, labels, eps, recipe) -> the images to train on
Examples = Callable[[Classifier, tf.Tensor, tf.Tensor, tf.Tensor, Recipe], tf.Tensor]

_CAUGHT_UP = 10  # moving averages have forgotten their start once it weighs exp(-10)
_FRESH_BATCHES = 16  # for measuring them afresh


def mixed_examples(
    classifier: Classifier, x: tf.Tensor, labels: tf.Tensor, eps: tf.Tensor, recipe: Recipe
) -> tf.Tensor:
    """The tutorial's second method: half of each batch is replaced by fresh FGSM adversaries."""
    half = tf.shape(x)[0] // 2
    normal, chosen = x[:half], x[half:]
    gradient = _gradient(classifier, squared_error, chosen, labels[half:])
    return tf.concat([normal, linf_step(chosen, chosen, gradient, eps, eps, keras.ops)], axis=0)


def pgd_examples(
    classifier: Classifier, x: tf.Tensor, labels: tf.Tensor, eps: tf.Tensor, recipe: Recipe
) -> tf.Tensor:
    """Adversarial training (Madry et al., 2018): each image is replaced by its PGD adversary."""
    adversaries = tf.clip_by_value(x + eps * tf.random.uniform(tf.shape(x), -1, 1), 0, 1)
    for index in range(recipe.attack_steps):
        size = eps * (1 - 0.8 * index / recipe.attack_steps)  # few steps: begin with long ones
        gradient = _gradient(classifier, cross_entropy, adversaries, labels)
        adversaries = linf_step(x, adversaries, gradient, size, eps, keras.ops)
    return adversaries


# Plain training and "ibp" take the images as they are.
EXAMPLES: dict[str | None, Examples] = {"mixed": mixed_examples, "pgd": pgd_examples}


def _gradient(classifier: Classifier, loss: Loss, x: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    targets = tf.fill(tf.shape(labels), NO_TARGET)
    return input_gradient(classifier.forward, lambda z: loss(z, labels, targets), x)[2]


class Trainer(keras.Model):
    """Takes (images, labels) as its input, and returns the logits that a `defense` trains.

    Keras's own `train_step` does the rest, so callbacks and `tf.distribute` work as usual.
    BatchNorm forgets within `memory` steps, where the model allows it.
    """

    def __init__(
        self,
        classifier: Classifier,
        defense: str | None,
        recipe: Recipe,
        eps: float,
        steps: int,
        memory: int,
    ) -> None:
        super().__init__(dtype="float32")  # whatever Keras's global policy is
        self.network, self.classifier = classifier.model, classifier
        self.defense, self.recipe, self.steps = defense, recipe, steps
        # Past one half, every image can be turned into plain grey.
        self.final_eps = max(eps, min(eps * recipe.overshoot, 0.45))
        self.memory, self.momentum = memory, math.exp(-_CAUGHT_UP / memory)
        self.fused_pass = fused.training_pass(self.network, self.momentum)
        self.compiled_parts = [
            tf.function(part, autograph=False, reduce_retracing=True)
            for part in (self.examples, self.training_logits)
        ]
        self.built = True

    def call(self, inputs: Any, training: bool = False) -> tf.Tensor:
        if not training:  # Keras asks for the output's shape, with images alone
            return self.classifier.forward(inputs)
        kernels = [x for x in self.network.trainable_weights if x.name == "kernel"]
        if self.recipe.sparsity and kernels:  # it fades, once it has done its work
            size = sum(tf.reduce_sum(tf.abs(kernel)) for kernel in kernels)
            self.add_loss(self.recipe.sparsity * (1 - self.share_done()) ** 2 * size)
        images, labels = inputs
        return self.training_logits(self.examples(images, labels), labels)

    def share_done(self) -> tf.Tensor:
        return tf.cast(self.optimizer.iterations + 1, tf.float32) / self.steps

    def eps_now(self) -> tf.Tensor:
        """Very flat at first: an untrained network widens an interval many thousand times."""
        ramp = tf.minimum(self.share_done() / (self.recipe.ramp + 1e-9), 1)
        return tf.sin(math.pi / 2 * ramp) ** 4 * self.final_eps

    def examples(self, images: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        if make := EXAMPLES.get(self.defense):
            images = make(self.classifier, images, labels, self.eps_now(), self.recipe)
        return tf.stop_gradient(images)

    def training_logits(self, x: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        if self.defense == "ibp":  # the loss of the worst case in the box (Gowal et al., 2018)
            options = {"momentum": self.momentum, "roundoff": 0}
            return worst_logits(self.classifier, x, labels, self.eps_now(), **options)
        return self.classifier.forward(x, self.fused_pass or partial(self.network, training=True))

    def refresh_statistics(self, batches: tf.data.Dataset) -> None:
        """After an epoch in which BatchNorm's moving averages may not have caught up."""
        forgets_fast = self.fused_pass or self.defense == "ibp"
        has_caught_up = forgets_fast and (len(batches) >= self.memory or not self.defense)
        if statistics.moving_statistics(self.network) and not has_caught_up:
            examples, logits = self.compiled_parts
            made = [(examples(x, y), y) for x, y in batches.take(_FRESH_BATCHES)]
            statistics.refresh(self.network, logits, made)

    def train_step(self, data: tuple[tf.Tensor, tf.Tensor]) -> dict[str, Any]:
        return super().train_step((data, data[1]))

    # `ModelCheckpoint` should store the user's model, not this wrapper.
    def save(self, *args: Any, **kwargs: Any) -> None:
        self.network.save(*args, **kwargs)
        enter_in_ledger(self.network)

    def save_weights(self, *args: Any, **kwargs: Any) -> None:
        self.network.save_weights(*args, **kwargs)
        enter_in_ledger(self.network)
