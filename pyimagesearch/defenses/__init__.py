"""Training a Keras classifier: plainly, as the tutorial does, or against an adversary."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from ..budget import Budget
from ..classifier import Classifier
from ..classifier.chains import leaf_layers
from ..datasets.splits import Split, data_digest
from ..errors import InputError
from ..files import PathLike, check_output
from ..losses import check_classes
from ..robustness.proofs import is_provable
from ..speed import kernels
from ..zoo.seen import Seen, enter_in_ledger, remember, seen_by
from .checkpoints import History
from .feeding import Data, batches, feed_for
from .recipes import Recipe, enough_epochs, recipe_for
from .supervisor import Supervisor
from .trainer import Trainer
from .validation import Logs, comparison, figure, validate

_MEMORY = 100  # steps: so the attack meets the model's BatchNorm statistics as they are now
_NOTABLE_LOSS = 0.05  # of clean accuracy
_UNFIT_CALLBACKS = {
    keras.callbacks.BackupAndRestore: "pass checkpoint= instead",
    (keras.callbacks.LearningRateScheduler, keras.callbacks.ReduceLROnPlateau): (
        "the rate has a schedule already; set its peak as the learning_rate of recipe="
    ),
}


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
    If that would leave it worse off, it gets its first weights back and `TrainingFailed` is raised.
    Each epoch is stored in the file `checkpoint`, and the same run goes on from the one it finds.
    """
    eps = Budget(eps).eps
    default_recipe = recipe_for(defense, eps)
    recipe = recipe or default_recipe
    _check_callbacks(callbacks)
    classifier = Classifier(model, input_range)
    earlier = seen_by(model) or Seen()
    feed = feed_for(data, validation, earlier, recipe.batch_size, seed, classifier.takes_rows)
    logits = classifier.logits(feed.validation.read(np.arange(1)))
    check_classes(logits, np.concatenate([feed.labels, feed.validation.labels]))
    if defense == "ibp" and not is_provable(classifier, feed.validation.shape):
        raise InputError(
            "ibp needs a plain chain of float32 convolution, dense, BatchNorm, ReLU and pooling "
            "layers; use pgd for this model"
        )

    epochs = epochs or enough_epochs(recipe.epochs, len(feed.batches))
    steps = epochs * len(feed.batches)
    with model.distribute_strategy.scope():
        trainer = Trainer(classifier, defense, recipe, eps, steps, _MEMORY)
        rate = keras.optimizers.schedules.CosineDecay(
            0.0, 0.95 * steps, warmup_target=recipe.learning_rate, warmup_steps=0.05 * steps
        )
        _compile(trainer, rate)

    prefix = "val" if feed.validation_is_unseen else "seen"
    measure = partial(validate, classifier, feed.validation, prefix, eps, defense)
    supervisor = _supervisor(trainer, measure, checkpoint, feed.batches, feed.identity, eps, seed)
    history = _fit(supervisor, feed.seen, epochs, callbacks, verbose)

    before, after = supervisor.before, history.epochs[(history.best_epoch or 0) - 1]
    if not history.best_epoch:
        warnings.warn(
            "the model still only guesses; try more epochs, or a smaller eps", stacklevel=2
        )
    elif figure(after, "accuracy") < figure(before, "accuracy") - _NOTABLE_LOSS:
        warnings.warn(f"robustness had a price: {comparison(after, before)}", stacklevel=2)
    return history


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
    classifier, recipe = Classifier(model, (0, 1)), Recipe("simple", epochs, learning_rate, 64)
    feed = batches(training, recipe.batch_size, seed)
    # Keras's moving averages take some 1,000 steps, which is longer than a short run lasts.
    steps = memory = epochs * len(feed)
    trainer = Trainer(classifier, None, recipe, 0, steps, memory)
    # This step is short enough for Python's share of it to matter, so 16 run at a time.
    _compile(trainer, learning_rate, steps_per_execution=16)
    measure = partial(validate, classifier, watched, "val") if watched else dict
    identity = data_digest(training.digests, training.labels)
    supervisor = _supervisor(trainer, measure, checkpoint, feed, identity, 0, seed)
    return _fit(supervisor, Seen(training.digests), epochs, (), verbose)


def _check_callbacks(callbacks: Sequence[keras.callbacks.Callback]) -> None:
    for callback in callbacks:
        for kinds, remedy in _UNFIT_CALLBACKS.items():
            if isinstance(callback, kinds):
                raise InputError(f"defend cannot use {type(callback).__name__}: {remedy}")


def _compile(trainer: Trainer, rate: Any, **more: Any) -> None:
    optimizer = fused.Adam(rate)
    if any(getattr(x, "compute_dtype", None) == "float16" for x in leaf_layers(trainer.network)):
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer)  # small gradients would vanish
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    accuracy = keras.metrics.SparseCategoricalAccuracy("accuracy")
    trainer.compile(optimizer, loss, metrics=[accuracy], jit_compile=False, **more)


def _supervisor(
    trainer: Trainer,
    measure: Callable[[], Logs],
    checkpoint: PathLike | None,
    feed: tf.data.Dataset,
    identity: str,
    eps: float,
    seed: int,
) -> Supervisor:
    path = Path(checkpoint) if checkpoint else None
    check_output(path)
    run = {
        "defense": trainer.defense,
        "eps": eps,
        "data": identity,
        "seed": int(seed),
        "recipe": asdict(trainer.recipe) | {"epochs": None},  # a run may be made longer
        "input range": [*trainer.classifier.input_range],
        "layers": [type(layer).__name__ for layer in leaf_layers(trainer.network)],
    }
    return Supervisor(trainer, measure, path, run, feed)


def _fit(
    supervisor: Supervisor,
    seen: Seen,
    epochs: int,
    callbacks: Sequence[keras.callbacks.Callback],
    verbose: int,
) -> History:
    """However it ends, the model has either the weights to keep or the ones that it came with."""
    trainer, model = supervisor.trainer, supervisor.network
    earlier = seen_by(model)
    try:
        remember(model, seen.union(earlier))
        with trainer.distribute_strategy.scope():
            done = supervisor.resume(epochs)
        trainer.fit(
            supervisor.batches,
            epochs=epochs,
            initial_epoch=done,
            callbacks=[supervisor, *callbacks],
            shuffle=False,  # the data set shuffles itself
            verbose=verbose,
        )
        history = supervisor.finish()
    except BaseException as error:
        if not (isinstance(error, KeyboardInterrupt) and supervisor.keep_progress()):
            model.set_weights(supervisor.first_weights)
            remember(model, earlier)
        raise
    enter_in_ledger(model)
    return history
