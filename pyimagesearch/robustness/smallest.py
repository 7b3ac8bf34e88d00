"""Each image's smallest breaking change: which searches are made, and for how long."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import attacks, losses
from ..budget import per_image
from .cascade import Chunk

# The nearest class is often not the likeliest one. So the rivals run a tournament, in rounds of
# (how many go on, how many times as far as the best they may be, steps).
_ROUNDS = (9, np.inf, 8), (4, 1.6, 20), (2, 1.25, 50)
_ROUNDS_IF_LARGE = (4, np.inf, 4), (1, np.inf, 60)  # where a step is slow
# Then images of like distance, in so many bands, meet APGD at shares of that distance.
_BANDS, _LEAP_STEPS, _LEAPS = 4, 10, ((losses.cross_entropy, 0.6), (losses.margin, 0.85))
_POLISH, _LONG = 20, 60  # steps
_PATCH = 5  # the side of the patches that `_nudge` picks

# The searches in `_EXTRAS` help on some models only. A sample shows which are worth their time.
_SAMPLE = 48
_GAIN = 0.005  # of an image's distance, from which a search is repeated on it


class _Square(NamedTuple):
    share: float  # of each image's distance, at which it searches
    queries: int
    refines: bool = False  # the nearest example, and does not start afresh


# Square first shows whether the gradients mislead. If so, or if there are none, it takes over.
_PROBE, _MISLED = _Square(0.8, 20), 0.02  # the share of the images that it may gain on
_BLIND = _Square(0.5, 50), _Square(0.8, 200), _Square(0.95, 500, refines=True)
_REFINE = _Square(0.993, 500, refines=True)

_VALUES_AT_ONCE = 400_000  # so that a search's arrays stay in the processor's cache
_FEWEST_AT_ONCE = 8
COST = 300  # for the progress bar, beside those of the cascade


def shrink(chunk: Chunk, gradients: bool, advance: Callable[[float], object]) -> None:
    """Leave the nearest example of each image in `chunk`. `advance` is told of the cost so far."""
    rows = np.flatnonzero(chunk.predictions == chunk.labels)
    if not len(rows):
        return
    if gradients:
        _tournament(chunk, rows, lambda share: advance(COST / 2 * share))
        broken = rows[~chunk.standing[rows]]
        _leap(chunk, broken)
        _search(chunk, rows, resumes=True, steps=_POLISH, smooth=0, stride=0.3)
        for search, worth, rounds in () if chunk.is_large else _EXTRAS:
            _if_worth_it(chunk, broken, search, worth, rounds)
        advance(COST / 2)
        gained = _try_square(chunk, rows, _PROBE)
        if len(gained) <= _MISLED * len(rows):
            rows = np.union1d(gained, rows[chunk.standing[rows]])
    for square in _BLIND:
        gaining = rows
        while len(gaining):
            gaining = _try_square(chunk, gaining, square)
        advance(COST / len(_BLIND) * (not gradients))


def _search(chunk: Chunk, rows: np.ndarray, resumes: bool = False, **options: Any) -> np.ndarray:
    """The minimum-norm attack. Array `options` have a row for each of `rows`. Returns margins."""
    size = max(_VALUES_AT_ONCE // chunk.clean[0].size, _FEWEST_AT_ONCE)
    options |= {"norm": chunk.budget.norm} | ({"start": chunk.best[rows]} if resumes else {})
    margins = np.empty(len(rows))
    for part in np.array_split(np.arange(len(rows)), -(-len(rows) // size)) if len(rows) else ():
        own = {name: v[part] if np.ndim(v) else v for name, v in options.items()}
        clean, labels = chunk.clean[rows[part]], chunk.labels[rows[part]]
        images, margins[part] = attacks.min_norm(chunk.classifier, clean, labels, **own)
        _keep_nearer(chunk, rows[part], images, "min-norm")
    return margins


def _tournament(chunk: Chunk, rows: np.ndarray, advance: Callable[[float], object]) -> None:
    rivals, rounds = chunk.rivals()[rows], _ROUNDS_IF_LARGE if chunk.is_large else _ROUNDS
    margins = np.zeros(rivals.shape)  # of a success: 1 / its distance
    for count, ratio, steps in rounds:
        rivals, margins = rivals[:, :count], margins[:, :count]
        goes_on = (margins <= 0) | (margins >= margins[:, :1] / ratio)  # a miss proves nothing
        margins[~goes_on] = -np.inf
        for rank, chosen in enumerate(goes_on.T):
            found = _search(chunk, rows[chosen], rivals=rivals[chosen, rank], steps=steps)
            margins[chosen, rank] = found
            advance(1 / len(rounds) / rivals.shape[1])
        order = np.argsort(-margins, axis=1, kind="stable")
        rivals, margins = (np.take_along_axis(x, order, axis=1) for x in (rivals, margins))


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


def _unsmoothed(chunk: Chunk, rows: np.ndarray) -> None:
    """Afresh, and on the true gradient alone."""
    _search(chunk, rows, steps=_LONG, smooth=0)


def _further(chunk: Chunk, rows: np.ndarray) -> None:
    _search(chunk, rows, resumes=True, steps=_LONG)


def _nudge(chunk: Chunk, rows: np.ndarray, share: float) -> None:
    """From the examples, with a `share` of the pixels that lie against black or white pushed off.

    A robust model ignores small changes there, so the gradient cannot see what a full one does.
    """
    if chunk.budget.norm != "linf":
        return
    clean, x = chunk.clean[rows], chunk.best[rows]
    eps = per_image(chunk.budget.distance(clean, x), x)
    count, height, width, _ = x.shape
    picked = chunk.rng.random((count, height // _PATCH + 1, width // _PATCH + 1, 1)) < share
    picked = picked.repeat(_PATCH, axis=1).repeat(_PATCH, axis=2)[:, :height, :width]
    is_idle = picked & (np.abs(x - clean) < eps / 2)
    start = np.where(is_idle, (clean + eps * np.sign(0.5 - clean)).clip(0, 1), x)
    rivals = chunk.answers[rows].clip(0)  # a model that gave NaN gave no class
    _search(chunk, rows, rivals=rivals, start=start, steps=_POLISH, smooth=0, stride=0.15)


# Each with the mean gain that is worth its time, and how often it may run on an image.
_EXTRAS: tuple[tuple[Callable, float, int], ...] = (
    (_unsmoothed, 0.01, 1),
    (_further, 0.007, 3),
    *((partial(_nudge, share=share), 0.002, 1) for share in (1, 0.5, 0.5, 0.3)),
    (lambda chunk, rows: _try_square(chunk, rows, _REFINE), 0.002, 8),
)


def _if_worth_it(
    chunk: Chunk, rows: np.ndarray, search: Callable, worth: float, rounds: int
) -> None:
    def gains(rows: np.ndarray) -> np.ndarray:
        before = chunk.distances()[rows]
        search(chunk, rows)
        return 1 - chunk.distances()[rows] / np.maximum(before, 1e-30)

    sample, rest = np.split(chunk.rng.permutation(rows), [_SAMPLE])
    if len(sample) and (gained := gains(sample)).mean() >= worth:
        rows = np.concatenate([sample, rest])
        gained = np.concatenate([gained, gains(rest) if len(rest) else []])
        for _ in range(rounds - 1):
            if len(rows := rows[gained > _GAIN]):
                gained = gains(rows)
            else:
                break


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
