"""Training a Keras classifier: plainly, as the tutorial does, or against an adversary."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from .attacks import pgd
from .attacks.goals import check_classes
from .bounds import is_provable, proved
from .budget import Budget
from .classifier import Classifier
from .errors import InputError
from .files import PathLike
from .splits import Split
from .training import fused
from .training.checkpoints import History, Supervisor
from .training.feeding import Data, batches, training_and_validation
from .training.recipes import Recipe, enough_epochs, recipe_for
from .training.trainers import OBJECTIVES, Trainer


def defend(
    model: keras.Model,
    data: Data,
    defense: str = "pgd",
    *,
    eps: float = 0.1,
    input_range: tuple[float, float] | None = None,
    epochs: int | None = None,
    recipe: Recipe | None = None,
    validation: Data | None = None,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    checkpoint: PathLike | None = None,
    seed: int = 0,
    verbose: int = 1,
) -> History:
    """Train `model` in place to resist L-infinity changes of `eps`, by "mixed", "pgd" or "ibp".

    `data` is `(images, labels)` or a batched `tf.data.Dataset` of them. The model ends with the
    weights of the epoch that was most robust on `validation`, by default a part of `data`.
    Each epoch is stored in `checkpoint`, an .npz file, and a run goes on from the one it finds.
    """
    eps = Budget(eps).eps
    default_recipe = recipe_for(defense, eps)
    recipe = recipe or default_recipe
    classifier = Classifier(model, input_range)
    training, held_out = training_and_validation(data, validation, recipe.batch_size, seed)
    check_classes(classifier.logits(held_out.read(np.arange(1))), held_out.labels)
    if defense == "ibp" and not is_provable(classifier):
        raise InputError(
            "ibp needs a plain chain of convolution, dense, BatchNorm, ReLU and pooling layers; "
            "use pgd for this model"
        )

    epochs = epochs or enough_epochs(recipe.epochs, len(training))
    steps = epochs * len(training)
    with model.distribute_strategy.scope():
        trainer = Trainer(classifier, OBJECTIVES[defense], recipe, eps, steps)
        rate = keras.optimizers.schedules.CosineDecay(
            0.0, 0.95 * steps, warmup_target=recipe.learning_rate, warmup_steps=0.05 * steps
        )
        _compile(trainer, fused.Adam(rate), from_logits=True)
    validate = partial(_validate, classifier, held_out, eps, defense)
    with fused.batch_norm(model, memory=100):  # the attack meets the model as it is now
        return _fit(trainer, model, training, epochs, validate, checkpoint, callbacks, verbose)


def train_plainly(
    model: keras.Model,
    training: Split,
    *,
    learning_rate: float,
    epochs: int,
    watched: Split | None = None,
    checkpoint: PathLike | None = None,
    seed: int = 0,
    verbose: int = 1,
) -> History:
    """The tutorial's `fit`: Adam and batches of 64. `watched` feeds the curves and nothing else."""
    classifier = Classifier(model, (0, 1))
    validate = partial(_validate, classifier, watched) if watched else dict
    feed = batches(training, 64, seed)
    # This step is short enough for Python's share of it to matter, so 16 run at a time.
    _compile(model, fused.Adam(learning_rate), from_logits=False, steps_per_execution=16)
    with fused.batch_norm(model, memory=epochs * len(feed)):
        history = _fit(model, model, feed, epochs, validate, checkpoint, (), verbose)
    # With a stock optimiser, a saved copy opens without this package.
    _compile(model, keras.optimizers.Adam(learning_rate), from_logits=False)
    return history


def _compile(
    model: keras.Model, optimizer: keras.Optimizer, from_logits: bool, **more: Any
) -> None:
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits)
    accuracy = keras.metrics.SparseCategoricalAccuracy("accuracy")
    model.compile(optimizer, loss, metrics=[accuracy], jit_compile=False, **more)


def _fit(
    trainer: keras.Model,
    network: keras.Model,
    training: tf.data.Dataset,
    epochs: int,
    validate: Callable[[], dict[str, float]],
    checkpoint: PathLike | None,
    callbacks: Sequence[keras.callbacks.Callback],
    verbose: int,
) -> History:
    supervisor = Supervisor(network, validate, Path(checkpoint) if checkpoint else None)
    with trainer.distribute_strategy.scope():
        done = supervisor.resume(trainer)
    trainer.fit(
        training,
        epochs=epochs,
        initial_epoch=done,
        callbacks=[supervisor, *callbacks],
        shuffle=False,  # the data set shuffles itself
        verbose=verbose,
    )
    return supervisor.keep_best()


def _validate(
    classifier: Classifier, split: Split, eps: float = 0, defense: str | None = None
) -> dict[str, float]:
    """Clean accuracy and, for a defense, accuracy under PGD or under proof."""
    answers, robust = [], []
    for images, labels in split.chunks():
        answers.append(classifier.logits(images).argmax(axis=1))
        if defense == "ibp":
            robust.append(proved(classifier, images, labels, eps))
        elif defense:
            survived = ~pgd(classifier, images, labels, eps, steps=20).success
            robust.append(survived & (answers[-1] == labels))
    predictions = np.concatenate(answers)
    logs = {"val_accuracy": float(np.mean(predictions == split.labels))}
    if defense:
        logs["val_robust_accuracy"] = float(np.concatenate(robust).mean())
        logs["val_classes"] = len(np.unique(predictions))
    return logs
