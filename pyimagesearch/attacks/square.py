"""Random search, for models whose gradients mislead."""

import numpy as np
from numpy.typing import ArrayLike

from ..budget import Budget, per_image, unit
from ..classifier import Classifier
from ..errors import InputError
from .goals import goal, measure_margin
from .loop import Found, State, search

_BUSY_BATCH = 256  # with fewer images than this, the time goes into calls and not into images
_MOST_TRIES, _FEWEST_STEPS = 8, 100  # so that trying several squares at once leaves a long search
_FIRST_AREA, _REFINING_AREA = 0.8, 0.05  # of a square, as a share of the image
_SHRINKAGE = 400  # the paper's schedule, smoothed: the area falls as 1 / time, by this factor


def square(
    classifier: Classifier,
    images: ArrayLike,
    labels: ArrayLike,
    eps: float | np.ndarray,
    *,
    norm: str = "linf",
    targets: ArrayLike | None = None,
    queries: int = 5000,
    start: np.ndarray | None = None,
    seed: int | np.random.Generator = 0,
) -> Found:
    """Repaint a random square of the change, keep it if the margin improves, and shrink it.

    It may call the model `queries` times an image. The search begins from vertical stripes,
    or refines `start` with small squares. A small batch tries several squares on each image at
    once and keeps the best. `eps` may have a value for each image.

    Andriushchenko et al., "Square Attack: a Query-efficient Black-box Adversarial Attack via
    Random Search" (2020), https://arxiv.org/abs/1912.00049. The L2 move is simpler than theirs.
    """
    budget, rng = Budget(np.max(eps), norm), np.random.default_rng(seed)
    state = goal(images, labels, targets)
    if state["clean"].ndim != 4:
        raise InputError("Square needs images of shape (n, height, width, channels)")
    count, height, width, channels = state["clean"].shape
    state["eps"] = radii = per_image(np.full(count, eps, np.float32), state["clean"])
    tries = int(np.clip(_BUSY_BATCH // count, 1, np.clip(queries // _FEWEST_STEPS, 1, _MOST_TRIES)))
    steps = queries // tries
    widest = _FIRST_AREA if start is None else _REFINING_AREA

    def measure(x: np.ndarray, state: State, copies: int) -> np.ndarray:
        goals = (np.tile(state[name], copies) for name in ("labels", "targets"))
        return measure_margin(classifier, x, *goals)

    def step(state: State, index: int) -> State:
        area = min(widest, _FIRST_AREA / (1 + _SHRINKAGE * index / steps))
        side = int(np.clip(round((area * height * width) ** 0.5), 1, min(height, width)))
        clean, x, eps = (np.concatenate([state[name]] * tries) for name in ("clean", "x", "eps"))
        _repaint(budget, clean, x, eps, side, rng)
        margins = measure(x, state, tries).reshape(tries, -1)
        winners = margins.argmax(axis=0) * margins.shape[1] + np.arange(margins.shape[1])
        better = margins.max(axis=0) > state["margin"]
        state["x"][better] = x[winners[better]]
        return {"margin": np.fmax(state["margin"], margins.max(axis=0))}

    if start is None:
        stripes = _signs(rng, (count, 1, width, channels)) * np.ones_like(state["clean"])
        start = state["clean"] + radii * (stripes if norm == "linf" else unit(stripes))
    state["x"] = budget.project(state["clean"], np.asarray(start, np.float32), radii)
    state["margin"] = measure(state["x"], state, 1)
    return search(state, lambda _: {}, step, steps)  # a step measures its own proposals


def _repaint(
    budget: Budget,
    clean: np.ndarray,
    x: np.ndarray,
    eps: np.ndarray,
    side: int,
    rng: np.random.Generator,
) -> None:
    """Change one random square in each image of `x`, in place."""
    count, height, width, channels = x.shape
    rows = rng.integers(height - side + 1, size=(count, 1, 1)) + np.arange(side)[:, None]
    columns = rng.integers(width - side + 1, size=(count, 1, 1)) + np.arange(side)
    window = (np.arange(count)[:, None, None], rows, columns)  # picks (count, side, side, channels)
    signs = _signs(rng, (count, 1, 1, channels))
    if budget.norm == "linf":
        paint, opposite = ((clean[window] + s * eps).clip(0, 1) for s in (signs, -signs))
        no_change = (np.abs(paint - x[window]) < 1e-6).all(axis=(1, 2, 3))
        x[window] = np.where(per_image(no_change, x), opposite, paint)
    else:  # add a bump, which the projection pays for out of the rest of the image
        profile = np.hanning(side + 2)[1:-1].astype(np.float32)
        bump = unit(signs * np.outer(profile, profile)[..., None])
        x[window] += eps * min(1, 0.1 + 1.5 * side / min(height, width)) * bump
        x[:] = budget.project(clean, x, eps)


def _signs(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return rng.choice(np.array([-1, 1], np.float32), shape)
