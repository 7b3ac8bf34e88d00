"""Which images an evaluation uses: a fair sample of those that the model has not seen."""

import numpy as np

from ..classifier import Classifier
from ..classifier.inputs import is_ours
from ..datasets.splits import Split
from ..errors import InputError
from ..zoo import runs
from ..zoo.files import file_of
from ..zoo.seen import Seen, remember, seen_by

_CHECK_IMAGES = 100, 500  # at least and at most; large images take longer
_CHECK_IMAGES_A_CLASS = 10  # however rare the class


def rows_to_attack(
    classifier: Classifier, split: Split, limit: int | None, seed: int, warnings: list[str]
) -> tuple[np.ndarray, int]:
    """Up to `limit` positions in `split`, and how many seen images were passed over."""
    if limit is not None and limit < 1:
        raise InputError(f"the limit must be 1 or more, not {limit}")
    seen, count = _seen(classifier, split), limit or len(split)
    # Only the training script's record has all that a model was ever trained on.
    if split.for_training_only and not (seen and is_ours(classifier.model)):
        raise InputError(
            f"by their name, {split.origin} are training images, on which a figure would flatter "
            "the model; give test images, or rename these if it never saw them"
        )
    if seen is None and is_ours(classifier.model):
        warnings.append(
            "this file does not list its training images, so they could not be left out; "
            "train_adversarial_defense.py --resume on its run adds the list"
        )
    return _unseen_rows(split, seen, split.sampling_order(count, seed), count)


def sample_to_check(classifier: Classifier, split: Split) -> Split:
    """The same whatever the limit and the seed, so that every command reaches one verdict."""
    count = int(np.clip(4 * split.chunk_size, *_CHECK_IMAGES))
    order = split.stratified_order(least=_CHECK_IMAGES_A_CLASS)
    return split.select(_unseen_rows(split, _seen(classifier, split), order, count)[0])


def _unseen_rows(
    split: Split, seen: Seen | None, order: np.ndarray, count: int
) -> tuple[np.ndarray, int]:
    """The first `count` positions of `order` that are unseen, and how many were passed over."""
    if seen is None:
        return np.sort(order[:count]), 0
    known, rows, read = np.concatenate(seen), order[:0], 0
    while len(rows) < count and read < len(order):  # no more is read than is needed
        block = order[read : (read := read + max(count - len(rows), read // 4))]
        rows = np.append(rows, block[~np.isin(split.select(block).digests, known)])
    if not len(rows):
        raise InputError(
            f"the model was trained on all {len(split)} of these images, so a figure would "
            "flatter it; give images that it has not seen, such as the test part"
        )
    return np.sort(rows[:count]), min(read, len(order)) - len(rows)


def _seen(classifier: Classifier, split: Split) -> Seen | None:
    model = classifier.model
    if seen_by(model) is None and is_ours(model) and model in file_of:
        digests = runs.trained_on(file_of[model], split)
        remember(model, None if digests is None else Seen(digests))
    return seen_by(model)
