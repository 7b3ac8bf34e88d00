"""Each image's smallest breaking change: which searches are made, and for how long."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .. import attacks, losses
from ..budget import per_image
from .cascade import Chunk

# The nearest class is often not the likeliest one. So the rivals run a tournament, in rounds of
# (how many go on, steps). On large images a step is slow, so only the likeliest few take part.
_ROUNDS = (9, 8), (4, 20), (2, 50)
_ROUNDS_IF_LARGE = (4, 4), (1, 60)
# Then images of like distance, in so many bands, meet APGD at shares of that distance.
_BANDS, _LEAP_STEPS, _LEAPS = 5, 15, ((losses.cross_entropy, 0.6), (losses.margin, 0.85))
_POLISH = 20  # steps from the nearest example, on the model's true gradient
_NUDGED = 1, 0.5, 0.5, 0.3  # before that, restarts with these shares of the pixels; see `_nudged`
_PATCH = 5  # the side of the patches in which those are picked


class _Square(NamedTuple):
    share: float  # of each image's distance, at which it searches
    queries: int
    refines: bool = False  # the nearest example, and does not start afresh


# Square first shows whether the gradients mislead. If so, or if there are none, it takes over.
_PROBE, _MISLED = _Square(0.8, 20), 0.02  # the share of the images that it may gain on
_BLIND = _Square(0.5, 50), _Square(0.8, 200), _Square(0.95, 500, refines=True)
# On some robust models it finds the last hundredths. A sample shows whether that is worth the time.
_REFINE, _SAMPLE, _WORTH_IT = _Square(0.993, 500, refines=True), 40, 0.25
_MOST_REFINING = 8  # rounds

_VALUES_AT_ONCE = 400_000  # so that a search's arrays stay in the processor's cache
_FEWEST_AT_ONCE = 8
COST = 300  # for the progress bar, beside those of the cascade


def shrink(chunk: Chunk, gradients: bool, advance: Callable[[float], object]) -> None:
    """Leave the nearest example of each image in `chunk`. `advance` is told of the cost so far."""
    rows = np.flatnonzero(chunk.predictions == chunk.labels)
    if not len(rows):
        return
    if gradients:
        rivals, size = chunk.rivals(), max(_VALUES_AT_ONCE // chunk.clean[0].size, _FEWEST_AT_ONCE)
        for part in np.array_split(rows, -(-len(rows) // size)):
            _follow_gradients(chunk, part, rivals[part])
            advance(COST * len(part) / len(rows))
        _refine(chunk, rows[~chunk.standing[rows]])
        gained = _try_square(chunk, rows, _PROBE)
        if len(gained) <= _MISLED * len(rows):
            rows = np.union1d(gained, rows[chunk.standing[rows]])
    for square in _BLIND:
        _while_gaining(chunk, rows, square)
        advance(COST / len(_BLIND) * (not gradients))


def _follow_gradients(chunk: Chunk, rows: np.ndarray, rivals: np.ndarray) -> None:
    def search(**options: Any) -> np.ndarray:
        clean, labels, norm = chunk.clean[rows], chunk.labels[rows], chunk.budget.norm
        found = attacks.min_norm(chunk.classifier, clean, labels, norm=norm, **options)
        _keep_nearer(chunk, rows, found.images, "min-norm")
        return found.margin

    for count, steps in _ROUNDS_IF_LARGE if chunk.is_large else _ROUNDS:
        rivals = rivals[:, :count]
        margins = np.stack([search(rivals=column, steps=steps) for column in rivals.T], axis=1)
        rivals = np.take_along_axis(rivals, np.argsort(-margins, axis=1, kind="stable"), axis=1)
    _leap(chunk, rows[~chunk.standing[rows]])
    for share in _NUDGED if chunk.budget.norm == "linf" and not chunk.is_large else ():
        start = _nudged(chunk, rows, share)
        search(rivals=rivals[:, 0], start=start, steps=_POLISH, smooth=0, stride=0.15)
    search(start=chunk.best[rows], steps=_POLISH, smooth=0, stride=0.3)


def _leap(chunk: Chunk, rows: np.ndarray) -> None:
    """APGD's long first steps can land in a class that a growing change never leads to."""
    rows = rows[np.argsort(chunk.distances()[rows])]
    for band in filter(len, np.array_split(rows, _BANDS)):
        clean, labels, distances = chunk.clean[band], chunk.labels[band], chunk.distances()[band]
        for loss, share in _LEAPS:
            options: dict[str, Any] = {"norm": chunk.budget.norm, "loss": loss, "seed": chunk.rng}
            eps = share * np.median(distances)
            found = attacks.apgd(chunk.classifier, clean, labels, eps, steps=_LEAP_STEPS, **options)
            _keep_nearer(chunk, band[found.success], found.images[found.success], "apgd")


def _nudged(chunk: Chunk, rows: np.ndarray, share: float) -> np.ndarray:
    """The examples, with a `share` of the pixels that lie against black or white pushed off it.

    A robust model ignores small changes there, so the gradient cannot see what a full one does.
    """
    clean, x = chunk.clean[rows], chunk.best[rows]
    eps = per_image(chunk.budget.distance(clean, x), x)
    count, height, width, _ = x.shape
    picked = chunk.rng.random((count, height // _PATCH + 1, width // _PATCH + 1, 1)) < share
    picked = picked.repeat(_PATCH, axis=1).repeat(_PATCH, axis=2)[:, :height, :width]
    is_idle = picked & (np.abs(x - clean) < eps / 2)
    return np.where(is_idle, (clean + eps * np.sign(0.5 - clean)).clip(0, 1), x)


def _refine(chunk: Chunk, rows: np.ndarray) -> None:
    if chunk.is_large or not len(rows):
        return
    sample = chunk.rng.permutation(rows)[:_SAMPLE]
    gaining = _try_square(chunk, sample, _REFINE)
    if len(gaining) > _WORTH_IT * len(sample):
        gaining = np.union1d(gaining, np.setdiff1d(rows, sample))
    _while_gaining(chunk, gaining, _REFINE, _MOST_REFINING)


def _while_gaining(chunk: Chunk, rows: np.ndarray, square: _Square, most: int = 100) -> None:
    for _ in range(most):
        if len(rows):
            rows = _try_square(chunk, rows, square)


def _try_square(chunk: Chunk, rows: np.ndarray, square: _Square) -> np.ndarray:
    """Returns the rows that it gained on."""
    clean, budget = chunk.clean[rows], chunk.budget
    found = attacks.square(
        chunk.classifier,
        clean,
        chunk.labels[rows],
        np.minimum(square.share * chunk.distances()[rows], budget.widest(clean[0].size)),
        norm=budget.norm,
        queries=square.queries,
        start=chunk.best[rows] if square.refines else None,
        seed=chunk.rng,
    )
    name = "square-refine" if square is _REFINE else "square"
    return _keep_nearer(chunk, rows[found.success], found.images[found.success], name)


def _keep_nearer(chunk: Chunk, rows: np.ndarray, images: np.ndarray, attack: str) -> np.ndarray:
    """Those that the unmodified model gets wrong. Returns their rows."""
    if len(rows):
        nearer = chunk.budget.distance(chunk.clean[rows], images) < chunk.distances()[rows]
        rows, images = rows[nearer], images[nearer]
    if not len(rows):
        return rows
    answers = chunk.classifier.predict(images)
    fooled = answers != chunk.labels[rows]
    rows = rows[fooled]
    chunk.best[rows], chunk.answers[rows] = images[fooled], answers[fooled]
    chunk.standing[rows], chunk.found_by[rows] = False, attack
    return rows
