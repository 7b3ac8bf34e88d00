"""Steepest ascent inside the budget: one step (FGSM) or many (PGD)."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ..budget import Budget
from ..classifier import Classifier
from ..losses import Loss, cross_entropy
from .goals import goal, measure_gradient, measure_margin
from .loop import Found, State, restarted, search


def fgsm(
    classifier: Classifier,
    images: ArrayLike,
    labels: ArrayLike,
    eps: float,
    *,
    norm: str = "linf",
    targets: ArrayLike | None = None,
    loss: Loss = cross_entropy,
) -> Found:
    """One step of the whole budget, taken by every image.

    Goodfellow et al., "Explaining and Harnessing Adversarial Examples" (2015),
    https://arxiv.org/abs/1412.6572.
    """
    budget, state = Budget(eps, norm), goal(images, labels, targets)
    clean = state["x"] = state["clean"]
    x = budget.step(clean, clean, measure_gradient(classifier, loss, state)["gradient"], budget.eps)
    return Found(x, measure_margin(classifier, x, state["labels"], state["targets"]))


def pgd(
    classifier: Classifier,
    images: ArrayLike,
    labels: ArrayLike,
    eps: float,
    *,
    norm: str = "linf",
    targets: ArrayLike | None = None,
    loss: Loss = cross_entropy,
    steps: int = 40,
    step_size: float | None = None,
    restarts: int = 1,
    stop_early: bool = True,
    seed: int | np.random.Generator = 0,
) -> Found:
    """Projected gradient ascent from random starts.

    step_size: by default a quarter of eps.
    stop_early: an image stops once it reaches its goal, or is too far off to reach it. Without
        this all take every step, which gives confident examples that carry over to other models.

    Madry et al., "Towards Deep Learning Models Resistant to Adversarial Attacks" (2018),
    https://arxiv.org/abs/1706.06083.
    """
    budget, rng = Budget(eps, norm), np.random.default_rng(seed)
    size = budget.eps / 4 if step_size is None else float(step_size)
    measure = partial(measure_gradient, classifier, loss)

    def step(state: State, _: int) -> State:
        return {"x": budget.step(state["clean"], state["x"], state["gradient"], size)}

    def attempt(state: State) -> Found:
        start = {**state, "x": budget.sample(state["clean"], rng)}
        return search(start, measure, step, steps, give_up=True, stop_early=stop_early)

    return restarted(attempt, goal(images, labels, targets), restarts)
