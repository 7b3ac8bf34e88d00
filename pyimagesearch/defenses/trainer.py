"""The Keras model that wraps a classifier, so that `fit` trains it against an adversary."""

import copy
import math
from functools import partial
from itertools import starmap
from typing import Any

import keras
import tensorflow as tf

from ..classifier import Classifier
from ..classifier.chains import leaf_layers
from ..speed import kernels
from ..speed.precision import in_bfloat16
from ..zoo.seen import enter_in_ledger
from . import batch_norm, tuning
from .easy import without_easy
from .feeding import Feed
from .muon import Muon
from .recipes import Defense, Recipe
from .variation import Mirror, varied

_MEMORY = 100  # steps of BatchNorm's averages: so the attack meets the model as it is now
_FRESH_BATCHES = 16  # for measuring those afresh
# A trained model's first gradients under attack are huge, and Adam would remember them to the end.
_LONGEST_GRADIENT = 0.5
_WIDEST_OVERSHOOT = 0.45  # past one half, every image can be turned into plain grey


def _cross_entropy(labels: tf.Tensor, logits: tf.Tensor, smoothing: float) -> tf.Tensor:
    loss = keras.losses.sparse_categorical_crossentropy(labels, logits, from_logits=True)
    if not smoothing:
        return loss
    return (1 - smoothing) * loss - smoothing * tf.reduce_mean(tf.nn.log_softmax(logits), axis=1)


class Trainer(keras.Model):
    """Takes (images, labels) as its input, and returns the logits that a `defense` trains.

    Keras's own `train_step` does the rest, so callbacks and `tf.distribute` work as usual.
    """

    def __init__(
        self,
        classifier: Classifier,
        feed: Feed,
        defense: Defense,
        recipe: Recipe,
        eps: float,
        steps: int,
    ) -> None:
        super().__init__(dtype="float32")  # whatever Keras's global policy is
        self.network, self.classifier = classifier.model, copy.copy(classifier)
        self.classifier.stand_in = partial(kernels.layer_by_layer, self.network)
        self.mirror = Mirror(classifier, feed.validation)
        self.defense, self.recipe, self.steps = defense, recipe, steps
        self.final_eps = min(eps * recipe.overshoot, max(eps, _WIDEST_OVERSHOOT))
        self.is_fused = kernels.can_fuse(self.network)
        self.is_settled = False
        self.mode: dict[str, Any] = {"learns": True, "memory": _MEMORY if self.is_fused else 0}
        parts = (self.chosen, self.examples, self.logits)
        self.traced = [tf.function(part, autograph=False, reduce_retracing=True) for part in parts]
        self.built = True

        rise, peak = recipe.warm_up * steps, recipe.learning_rate
        schedule = keras.optimizers.schedules.CosineDecay
        kind = Muon if recipe.muon else kernels.Adam
        optimizer = kind(schedule(0.0, steps - rise, warmup_target=peak, warmup_steps=rise))
        if "float16" in [getattr(x, "compute_dtype", None) for x in leaf_layers(self.network)]:
            optimizer = keras.optimizers.LossScaleOptimizer(optimizer)  # or small gradients vanish
        loss = partial(_cross_entropy, smoothing=recipe.smoothing)
        accuracy = keras.metrics.SparseCategoricalAccuracy("accuracy")
        self.compile(optimizer, loss, metrics=[accuracy], jit_compile=False)

    def call(self, inputs: Any, training: bool = False) -> tf.Tensor:
        if not training:  # Keras asks for the output's shape, with images alone
            return self.classifier.forward_with(inputs)
        images, labels = inputs
        return self.logits(self.examples(images, labels), labels)

    def train_step(self, data: tuple[tf.Tensor, ...]) -> dict[str, Any]:
        images, labels, *weights = data
        if self.recipe.shift:
            images = varied(images, self.recipe.shift, tf.gather(self.mirror.allowed, labels) > 0)
        images, labels, *weights = self.chosen(images, labels, *weights)
        return super().train_step(((images, labels), labels, *weights))

    def chosen(self, *batch: tf.Tensor) -> tuple[tf.Tensor, ...]:
        lead = self.recipe.easy_lead
        return without_easy(self.classifier, batch, lead) if lead else batch

    def share_done(self) -> tf.Tensor:
        return tf.cast(self.optimizer.iterations + 1, tf.float32) / self.steps

    def eps_now(self) -> tf.Tensor:
        """Very flat at first: an untrained network widens an interval many thousand times."""
        ramp = tf.minimum(self.share_done() / (self.recipe.ramp + 1e-9), 1)
        return tf.sin(math.pi / 2 * ramp) ** 4 * self.final_eps

    def examples(self, x: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        if make := self.defense.examples:
            x = make(self.classifier, x, labels, self.eps_now(), self.recipe)
        return tf.stop_gradient(x)

    def logits(self, x: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        if own := self.defense.logits:
            return own(self.classifier, x, labels, self.eps_now(), kernels.momentum_for(_MEMORY))
        mode = {} if self.is_settled else self.mode
        run = partial(kernels.layer_by_layer, self.network, **mode)
        return self.classifier.forward_with(x, run)

    def settle(self) -> None:
        """From now on, train the network in the mode in which it is attacked and used."""
        if self._statistics_move():
            self.is_settled = True
            self.make_train_function(force=True)

    def refresh_statistics(self, batches: tf.data.Dataset) -> None:
        """After an epoch in which BatchNorm's moving averages may not have caught up."""
        forgets_fast = self.is_fused or self.defense.logits
        has_caught_up = forgets_fast and self.optimizer.iterations.numpy() >= _MEMORY
        if self._statistics_move() and not has_caught_up:
            chosen, examples, logits = self.traced
            made = [(examples(x, y), y) for x, y in starmap(chosen, batches.take(_FRESH_BATCHES))]
            batch_norm.refresh(self.network, logits, made)

    def _statistics_move(self) -> bool:
        return bool(batch_norm.moving_statistics(self.network)) and not self.is_settled

    # `ModelCheckpoint` should store the user's model, not this wrapper.
    def save(self, *args: Any, **kwargs: Any) -> None:
        self.network.save(*args, **kwargs)
        enter_in_ledger(self.network, self.classifier.pipeline)

    def save_weights(self, *args: Any, **kwargs: Any) -> None:
        self.network.save_weights(*args, **kwargs)
        enter_in_ledger(self.network, self.classifier.pipeline)


class Tuner(Trainer):
    """The same for a model that is trained already, in the ways of `tuning.py`."""

    def __init__(self, classifier: Classifier, feed: Feed, *settings: Any) -> None:
        super().__init__(classifier, feed, *settings)
        self.mode = {"memory": min(_MEMORY, self.steps)}
        if self.recipe.mirrors:
            self.mirror.ask()
        self.class_weights = tuning.class_weights(feed.labels, self.mirror.classes)
        adam: Any = getattr(self.optimizer, "inner_optimizer", self.optimizer)
        adam.rate_factors = tuple(map(tuning.rate_factor, self.trainable_variables))
        adam.global_clipnorm = _LONGEST_GRADIENT

    def train_step(self, data: tuple[tf.Tensor, ...]) -> dict[str, Any]:
        return super().train_step((*data, tf.gather(self.class_weights, data[1])))

    def make_train_function(self, force: bool = False) -> None:
        super().make_train_function(force)
        self.train_function: Any = in_bfloat16()(self.train_function)

    def refresh_statistics(self, batches: tf.data.Dataset) -> None:
        """It starts from good ones, and they keep up."""
