"""PGD that chooses its own step size."""

import math
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ..budget import Budget, per_image
from ..classifier import Classifier
from ..losses import Loss, cross_entropy
from .goals import goal, measure_gradient
from .loop import Found, State, restarted, search

# The paper's constants.
_NEW_DIRECTION = 0.75  # its weight in a step, against the momentum
_RISING = 0.75  # the share of steps in which the loss must rise, or the step size is halved
_FIRST_PERIOD, _SHORTENING, _LAST_PERIOD = 0.22, 0.03, 0.06  # between reviews, as shares of a run


def apgd(
    classifier: Classifier,
    images: ArrayLike,
    labels: ArrayLike,
    eps: float,
    *,
    norm: str = "linf",
    targets: ArrayLike | None = None,
    any_wrong: bool = False,
    loss: Loss = cross_entropy,
    smooth: bool = False,
    steps: int = 100,
    restarts: int = 1,
    seed: int | np.random.Generator = 0,
) -> Found:
    """Steps with momentum that start at 2 eps, and halve for each image whose progress stalls.

    With `any_wrong`, the targets steer the search but any wrong class ends it. With `smooth`, it
    follows the gradient of a softened model (Athalye et al., 2018, arxiv.org/abs/1802.00420).

    Croce and Hein, "Reliable Evaluation of Adversarial Robustness with an Ensemble of Diverse
    Parameter-free Attacks" (2020), https://arxiv.org/abs/2003.01690, algorithm 1.
    """
    budget, rng = Budget(eps, norm), np.random.default_rng(seed)
    measure = partial(measure_gradient, classifier, loss, any_wrong=any_wrong, smooth=smooth)
    reviews = _reviews(steps)

    def step(state: State, index: int) -> State:
        _track_peak(state)
        if index in reviews:
            _halve_where_stalled(state, reviews[index])
        clean, x = state["clean"], state["x"]
        ahead = budget.step(clean, x, state["gradient"], per_image(state["size"], x))
        if index:
            momentum = (1 - _NEW_DIRECTION) * (x - state["previous"])
            ahead = budget.project(clean, x + _NEW_DIRECTION * (ahead - x) + momentum)
        return {"x": ahead, "previous": x}

    def attempt(state: State) -> Found:
        x = budget.sample(state["clean"], rng)
        start = {"x": x, "peak_x": x.copy(), "peak_gradient": np.zeros_like(x)}
        numbers = {"size": 2 * budget.eps, "rises": 0}
        numbers |= dict.fromkeys(("last_loss", "peak_loss", "peak_to_beat"), -np.inf)
        start |= {name: np.full(len(x), value, np.float32) for name, value in numbers.items()}
        return search(state | start, measure, step, steps)

    return restarted(attempt, goal(images, labels, targets), restarts)


def _reviews(steps: int) -> dict[int, int]:
    """The steps at which progress is reviewed, each with the length of the period before it."""
    reviews, index, share = {}, 0, _FIRST_PERIOD
    while index < steps:
        period = max(math.ceil(share * steps), 2)
        index += period
        reviews[index], share = period, max(share - _SHORTENING, _LAST_PERIOD)
    return reviews


def _track_peak(state: State) -> None:
    state["rises"] += state["loss"] > state["last_loss"]
    state["last_loss"] = state["loss"]
    higher = state["loss"] > state["peak_loss"]
    for name in ("x", "gradient", "loss"):
        state[f"peak_{name}"][higher] = state[name][higher]


def _halve_where_stalled(state: State, period: int) -> None:
    """An image that oscillates, or found no new peak, goes back to its peak with half the step."""
    stalled = (state["rises"] < _RISING * period) | (state["peak_loss"] <= state["peak_to_beat"])
    state["size"][stalled] /= 2
    for name in ("x", "gradient"):
        state[name][stalled] = state[f"peak_{name}"][stalled]
    state["rises"][:] = 0
    state["peak_to_beat"] = np.where(stalled, -np.inf, state["peak_loss"])  # a new size starts anew
