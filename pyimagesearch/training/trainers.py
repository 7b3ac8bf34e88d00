"""Keras models that wrap a classifier so that `fit` trains it against an adversary."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from ..bounds import worst_logits
from ..budget import linf_step
from ..classifier import Classifier
from ..graphs import input_gradient
from ..losses import NO_TARGET, Loss, cross_entropy, squared_error
from .recipes import Recipe

# (classifier, images, labels, eps, recipe) -> the logits whose cross-entropy is minimised
Objective = Callable[[Classifier, tf.Tensor, tf.Tensor, tf.Tensor, Recipe], tf.Tensor]


def mixed_logits(
    classifier: Classifier, x: tf.Tensor, labels: tf.Tensor, eps: tf.Tensor, recipe: Recipe
) -> tf.Tensor:
    """The tutorial's second method: half of each batch is replaced by fresh FGSM adversaries."""
    half = tf.shape(x)[0] // 2
    normal, chosen = x[:half], x[half:]
    gradient = _gradient(classifier, squared_error, chosen, labels[half:])
    adversaries = tf.stop_gradient(linf_step(chosen, chosen, gradient, eps, eps, keras.ops))
    return classifier.forward(tf.concat([normal, adversaries], axis=0), training=True)


def pgd_logits(
    classifier: Classifier, x: tf.Tensor, labels: tf.Tensor, eps: tf.Tensor, recipe: Recipe
) -> tf.Tensor:
    """Adversarial training (Madry et al., 2018): each image is replaced by its PGD adversary."""
    adversaries = tf.clip_by_value(x + eps * tf.random.uniform(tf.shape(x), -1, 1), 0, 1)
    for index in range(recipe.attack_steps):
        size = eps * (1 - 0.8 * index / recipe.attack_steps)  # few steps: begin with long ones
        gradient = _gradient(classifier, cross_entropy, adversaries, labels)
        adversaries = linf_step(x, adversaries, gradient, size, eps, keras.ops)
    return classifier.forward(tf.stop_gradient(adversaries), training=True)


def ibp_logits(
    classifier: Classifier, x: tf.Tensor, labels: tf.Tensor, eps: tf.Tensor, recipe: Recipe
) -> tf.Tensor:
    """Interval training (Gowal et al., 2018): the loss is that of the worst case in the box."""
    return worst_logits(classifier, x, labels, eps, training=True)


OBJECTIVES: dict[str, Objective] = {"mixed": mixed_logits, "pgd": pgd_logits, "ibp": ibp_logits}


def _gradient(classifier: Classifier, loss: Loss, x: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    targets = tf.fill(tf.shape(labels), NO_TARGET)
    return input_gradient(classifier.forward, lambda z: loss(z, labels, targets), x)[2]


class Trainer(keras.Model):
    """Takes (images, labels) as its input and returns the objective's logits.

    Keras's own `train_step` does the rest, so callbacks and `tf.distribute` work as usual.
    """

    def __init__(
        self, classifier: Classifier, objective: Objective, recipe: Recipe, eps: float, steps: int
    ) -> None:
        super().__init__()
        self.network, self.logits = classifier.model, classifier.forward
        self.objective = partial(objective, classifier)
        self.recipe, self.steps = recipe, steps
        # Past one half, every image can be turned into plain grey.
        self.final_eps = max(eps, min(eps * recipe.overshoot, 0.45))
        self.built = True

    def call(self, inputs: Any, training: bool = False) -> tf.Tensor:
        if not training:  # Keras asks for the output's shape, with images alone
            return self.logits(inputs)
        done = tf.cast(self.optimizer.iterations + 1, tf.float32) / self.steps
        kernels = [x for x in self.network.trainable_weights if x.name == "kernel"]
        if self.recipe.sparsity and kernels:  # it fades, once it has done its work
            size = sum(tf.reduce_sum(tf.abs(kernel)) for kernel in kernels)
            self.add_loss(self.recipe.sparsity * (1 - done) ** 2 * size)
        # Very flat at first: an untrained network widens an interval many thousand times.
        share = tf.sin(math.pi / 2 * tf.minimum(done / (self.recipe.ramp + 1e-9), 1)) ** 4
        images, labels = inputs
        return self.objective(images, labels, share * self.final_eps, self.recipe)

    def train_step(self, data: tuple[tf.Tensor, tf.Tensor]) -> dict[str, Any]:
        return super().train_step((data, data[1]))

    # `ModelCheckpoint` should store the user's model, not this wrapper.
    def save(self, *args: Any, **kwargs: Any) -> None:
        self.network.save(*args, **kwargs)

    def save_weights(self, *args: Any, **kwargs: Any) -> None:
        self.network.save_weights(*args, **kwargs)
