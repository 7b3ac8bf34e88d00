"""Turning users' training data into batches for `fit`, and images to validate on."""

from __future__ import annotations  # or the fields' types would load TensorFlow

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..classifier import Classifier
from ..datasets import tfdata
from ..datasets.folders import file_digests
from ..datasets.splits import Reading, Split, data_digest, digests_of
from ..errors import InputError
from ..robustness.data import data_for, split_for
from ..speed.imports import tf
from ..zoo.seen import Seen, seen_by
from .recipes import Recipe

_FEWEST_IMAGES = 20
_SCORING_BATCH = 256
_ENOUGH_UNSEEN = 100  # images, or half of those kept back, to choose an epoch by


@dataclass(frozen=True)
class Feed:
    batches: tf.data.Dataset  # of (0-1 images, integer labels), and of a known length
    labels: np.ndarray  # all that an epoch may have
    seen: Seen  # what training shows the model
    identity: str  # equal for equal training data
    validation: Split
    validation_is_unseen: bool = True  # if not, no epoch may be chosen by it


def feed_for(classifier: Classifier, data: Any, validation: Any, recipe: Recipe, seed: int) -> Feed:
    """Without `validation`, a tenth of `data` is kept back, if possible from what the model has
    not been trained on. A pipeline keeps its own size of batch."""
    reading = Reading(classifier.takes_rows, classifier.pipeline)
    given, earlier = None, seen_by(classifier.model) or Seen()
    if isinstance(validation, tf.data.Dataset):
        pipeline = tfdata.standardised(validation, reading)
        given = tfdata.sample(pipeline, recipe.validation_images)
    elif validation is not None:
        given = split_for(classifier, validation).cached()

    if isinstance(data, tf.data.Dataset):
        feed = _from_pipeline(tfdata.standardised(data, reading), given, earlier, recipe)
        if len(files := tfdata.files_behind(data)) == len(feed.labels):
            # Keras decodes and resizes a little differently, so record them as we read them too.
            digests = file_digests(files, feed.validation.shape)
            feed = replace(feed, seen=feed.seen.union(Seen(validated=digests)))
    else:
        if isinstance(data, str | os.PathLike):
            data, _ = data_for(classifier, data).for_training()
        feed = _from_split(split_for(classifier, data).cached(), given, earlier, recipe, seed)

    unseen = feed.validation.without(np.concatenate([feed.seen.trained, earlier.trained]))
    if given and not unseen:
        raise InputError("the model is trained on every validation image; give other ones")
    if given or len(unseen) >= min(len(feed.validation) / 2, _ENOUGH_UNSEEN):
        return replace(feed, validation=unseen) if feed.validation_is_unseen else feed
    return replace(feed, validation_is_unseen=False)


def _from_split(
    split: Split, given: Split | None, earlier: Seen, recipe: Recipe, seed: int
) -> Feed:
    held_out = split.with_digests().select(np.arange(0))
    if not given:
        order = np.random.default_rng(seed).permutation(len(split))
        order = order[_unseen_first(split.digests[order], earlier)]
        split, held_out = split.cut(order, _validation_size(len(split), recipe))
    seen, identity = Seen(split.digests, held_out.digests), data_digest(split.digests, split.labels)
    shuffled = batches(split, recipe.batch_size_for(len(split)), seed)
    return Feed(shuffled, split.labels, seen, identity, given or held_out)


def _from_pipeline(
    dataset: tf.data.Dataset, given: Split | None, earlier: Seen, recipe: Recipe
) -> Feed:
    """A pipeline may reshuffle, so images are kept back by their content, not by their position.

    One that augments gives other images each time, and then none can be kept back.
    """
    (digests, labels, sizes), again = tfdata.survey(dataset), tfdata.survey(dataset)
    is_steady = np.array_equal(np.sort(digests), np.sort(again.digests))
    identity = data_digest(digests, labels) if is_steady else f"{len(digests)} changing images"
    if given or not is_steady:
        seen = Seen(np.union1d(digests, again.digests))
        validation = given or tfdata.sample(dataset, recipe.validation_images)
        whole = of_length(dataset, len(sizes), tune=True)
        return Feed(whole, labels, seen, identity, validation, validation_is_unseen=bool(given))

    distinct = np.unique(digests)  # in the order of their hashes, which is as good as a shuffle
    held = distinct[_unseen_first(distinct, earlier)][: _validation_size(len(distinct), recipe)]
    validation = tfdata.gather(dataset, lambda x: np.isin(digests_of(x), held))
    trained = digests[~np.isin(digests, held)]
    size = min(sizes[0], len(trained))
    rest = of_length(tfdata.without(dataset, held, size), len(trained) // size, tune=True)
    return Feed(rest, labels, Seen(trained, held), identity, validation)


def _unseen_first(digests: np.ndarray, earlier: Seen) -> np.ndarray:
    return np.argsort(np.isin(digests, earlier.trained), kind="stable")


def _validation_size(images: int, recipe: Recipe) -> int:
    if images < _FEWEST_IMAGES:
        raise InputError(
            f"{images} images are too few to train and validate on; {_FEWEST_IMAGES} at least"
        )
    return min(images // 10, recipe.validation_images)


def batches(split: Split, size: int = _SCORING_BATCH, seed: int | None = None) -> tf.data.Dataset:
    """Read only when needed. With a `seed` they are for training, and shuffled each epoch."""
    labels, size = tf.constant(split.labels, tf.int32), min(size, len(split))

    def load(positions: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        images = tf.numpy_function(split.read, [positions], tf.float32, stateful=False)
        return tf.ensure_shape(images, [None, *split.shape]), tf.gather(labels, positions)

    # A last batch of a few images would upset BatchNorm; the shuffle leaves out others each time.
    order, training = tf.data.Dataset.range(len(split)), seed is not None
    order = order.shuffle(len(split), seed) if training else order
    blocks = order.batch(max(split.chunk_size // 4 // size, 1) * size).map(load).prefetch(1)
    feed = blocks.rebatch(size, training)  # few, large reads keep Python out of the way
    return of_length(feed, len(split) // size if training else -(-len(split) // size))


def of_length(dataset: tf.data.Dataset, length: int, tune: bool = False) -> tf.data.Dataset:
    """The schedules need to know it."""
    options = tf.data.Options()
    # In ours there is nothing to tune, and an epoch's end can wait seconds for the tuner's thread.
    options.autotune.enabled = tune
    # Under a strategy, the default policy takes our `rebatch` for its own, and removes it.
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return dataset.apply(tf.data.experimental.assert_cardinality(length)).with_options(options)
