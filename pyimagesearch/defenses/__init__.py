"""Training a Keras classifier against an adversary."""

import warnings
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..budget import Budget
from ..classifier import Classifier
from ..errors import InputError, check_rate
from ..files import PathLike
from ..images.pipeline import Pipeline
from ..losses import check_classes
from ..robustness.guessing import skill
from ..robustness.trust import accuracy_in_another_order
from ..speed.imports import keras
from . import ibp, mixed, pgd
from .checkpoints import History, read_checkpoint
from .feeding import Feed, feed_for, of_length
from .recipes import EFFORTS, Defense, Recipe, longer
from .tuning import is_trained
from .validation import shortcomings, validate

DEFENSES = {"mixed": mixed.DEFENSE, "pgd": pgd.DEFENSE, "ibp": ibp.DEFENSE}

# For a checkpoint of format 1, which names no recipe. Its run may be longer than today's.
_FORMAT_1 = {"fine_tunes": False, "arch": "large", "epochs": 16}
_SETS_THE_RATE = "the rate has a schedule already; set its peak with learning_rate="
_UNFIT_CALLBACKS = {
    "BackupAndRestore": "pass checkpoint= instead",
    "LearningRateScheduler": _SETS_THE_RATE,
    "ReduceLROnPlateau": _SETS_THE_RATE,
}


def defend(
    model: keras.Model | Classifier,
    data: Any,
    defense: str = "pgd",
    *,
    eps: float = 0.1,
    input_range: tuple[float, float] | None = None,
    effort: str = "normal",
    epochs: int | None = None,
    learning_rate: float | None = None,
    recipe: Recipe | None = None,
    validation: Any = None,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    checkpoint: PathLike | None = None,
    seed: int = 0,
    verbose: int = 1,
) -> History:
    """Train `model` in place, by a `defense` of `DEFENSES`, to resist L-infinity changes of `eps`.

    A model that is trained already is fine-tuned, and whatever is not `trainable` stays as it is.
    If it would be left worse off, it gets its first weights back and `TrainingFailed` is raised.

    data: `(images, labels)`, a batched `tf.data.Dataset` of them, or what `--data` takes.
    input_range: the model's black and white. For any other pipeline, pass a `Classifier`.
    effort: "high" trains for longer.
    epochs, learning_rate, recipe: in place of the defense's own. The rate is that at its peak.
    validation: the most robust epoch on these images is kept; by default a tenth of `data`.
        Do not then test on them: they are not recorded as seen.
    checkpoint: a file to store each epoch in. The same run goes on from the one it finds.
    seed: for the choice of validation images and the order of batches.
    callbacks, verbose: as for `Model.fit`.
    """
    from .batch_norm import Settle
    from .supervisor import Supervisor
    from .trainer import Trainer, Tuner

    if defense not in DEFENSES:
        raise InputError(f"unknown defense {defense!r}; use one of {', '.join(DEFENSES)}")
    for name, remedy in _UNFIT_CALLBACKS.items():
        if any(isinstance(callback, getattr(keras.callbacks, name)) for callback in callbacks):
            raise InputError(f"defend cannot use {name}: {remedy}")
    classifier = model if isinstance(model, Classifier) else Classifier(model, input_range)
    check_trainable(classifier)
    check_rate(learning_rate)
    model, method, eps = classifier.model, DEFENSES[defense], Budget(eps).eps
    channels = classifier.image_shape[-1]
    recipe = recipe or recipe_for(method, eps, effort, channels, checkpoint, model.weights)
    recipe = replace(recipe, learning_rate=learning_rate or recipe.learning_rate)

    feed = feed_for(classifier, data, validation, recipe, seed)
    _check_fit(classifier, feed)
    if method.check:
        method.check(classifier, feed.validation.shape)
    batches, epochs = feed.batches, epochs or recipe.epochs_for(len(feed.batches))
    if method.batches:
        batches = of_length(method.batches(classifier, batches, eps), len(batches))

    with model.distribute_strategy.scope():
        kind = Tuner if recipe.fine_tunes else Trainer
        trainer = kind(classifier, feed, method, recipe, eps, epochs * len(batches))
    run = {"defense": defense, "eps": eps, "data": feed.identity, "seed": int(seed)}
    run |= {"recipe": asdict(recipe), "input range": [*classifier.input_range]}
    if classifier.pipeline != Pipeline(classifier.input_range):
        run["pipeline"] = classifier.pipeline.flags()
    prefix = "val" if feed.validation_is_unseen else "seen"
    measure = partial(validate, classifier, feed.validation, eps, method.is_robust, prefix)
    refresh = partial(trainer.refresh_statistics, batches)
    supervisor = Supervisor(trainer, checkpoint, run, measure, refresh)
    with supervisor.watching(feed.seen, epochs, classifier.pipeline) as done:
        ours = [supervisor, trainer.mirror] if recipe.mirrors else [supervisor]
        watchers = [*ours, Settle(recipe.settling), *callbacks]
        options = {"callbacks": watchers, "verbose": verbose, "shuffle": False}  # they are shuffled
        trainer.fit(batches, epochs=epochs, initial_epoch=done, **options)

    history = supervisor.history
    for problem in shortcomings(classifier, feed.validation, history, supervisor.before):
        warnings.warn(problem, stacklevel=2)
    return history


def check_trainable(classifier: Classifier) -> None:
    from ..classifier.foreign import Foreign

    if isinstance(classifier.model, Foreign):
        raise InputError(
            "only a Keras 3 model can be trained, though this one can be evaluated; rebuild it in "
            "Keras 3 and load its weights, or start from ImageNet with --model resnet18"
        )


def recipe_for(
    method: Defense,
    eps: float,
    effort: str,
    channels: int | None,
    checkpoint: PathLike | None,
    weights: Sequence[keras.Variable] = (),
    may_grow: bool = False,
) -> Recipe:
    """For images with so many `channels`, and a model with these `weights` or else a new one."""
    if effort not in EFFORTS:
        raise InputError(f"unknown effort {effort!r}; use {' or '.join(EFFORTS)}")
    fine_tunes, is_colour, began = is_trained(weights), channels == 3, None
    if checkpoint and Path(checkpoint).exists():  # an interrupted run goes on as it began
        began = read_checkpoint(Path(checkpoint)).run.get("recipe", _FORMAT_1)
        fine_tunes, is_colour = began["fine_tunes"], "photo" in began["arch"]
    if fine_tunes and method.tuning:
        recipe = method.tuning(eps, sum(len(weight.shape) > 1 for weight in weights))
    else:
        recipe = method.colour(eps) if is_colour and method.colour else method.recipe(eps)
    if effort == "high":
        return method.high_effort(recipe) if may_grow and method.high_effort else longer(recipe)
    if began and began["arch"] == recipe.arch:
        return replace(recipe, epochs=max(recipe.epochs, began["epochs"] or 0))
    return recipe


def _check_fit(classifier: Classifier, feed: Feed) -> None:
    """A trained model forgets what the data leaves out or contradicts, and no figure shows it."""
    logits = np.concatenate([classifier.logits(x) for x, _ in feed.validation.chunks()])
    answers, labels, classes = logits.argmax(axis=1), feed.validation.labels, logits.shape[1]
    check_classes(classes, feed.labels, labels)
    if not classifier.model.trainable_weights:
        raise InputError("the model is wholly frozen; set trainable = True on what is to learn")
    missing = classes - len(np.unique(feed.labels))
    if missing and not skill(answers, labels, classes).guesses:
        message = f"the data lacks {missing} of the model's classes, which it will forget"
        warnings.warn(message, stacklevel=3)
    if accuracy_in_another_order(answers, labels):
        message = "the labels are in another order than the model's classes, which it will unlearn"
        warnings.warn(message, stacklevel=3)
