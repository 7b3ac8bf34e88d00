"""The smallest change that fools a model: PGD whose eps follows the decision boundary."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ..budget import Budget, length, per_image, unit, usable
from ..classifier import Classifier
from ..losses import rival_gap
from .goals import goal, measure_gradient
from .loop import Found, State, search

_MOMENTUM = 0.6
_LAST_STRIDE = 0.02
_MOVE = 0.15  # how far eps itself may move in a step, as a share of the stride
_LEAST_MOVE = 0.001  # so that it keeps crossing the boundary, and does not creep up to it
_GROWTH = 0.3  # its move, until the first example is found
_FIRST_EPS = 1e-6, 0.2  # of the widest distance: where a first guess may lie


def min_norm(
    classifier: Classifier,
    images: ArrayLike,
    labels: ArrayLike,
    *,
    norm: str = "linf",
    rivals: ArrayLike | None = None,
    start: np.ndarray | None = None,
    steps: int = 100,
    smooth: float = 0.5,
    stride: float = 1.0,
) -> Found:
    """Shrink each image's eps while it fools the model, and grow it while it does not.

    The margin of a success is 1 / its distance, so that the nearest example counts as the best.

    rivals: a class to steer each image towards; any wrong class is a success.
    start: examples to improve on; by default it starts from the clean images.
    smooth: the share of the steps, at the start, that follow a softened model, as in `apgd`.
    stride: the first step, as a share of eps. A short one stays near the start.

    After Pintor et al., "Fast Minimum-norm Adversarial Attacks through Adaptive Norm Constraints"
    (2021), https://arxiv.org/abs/2102.12827, with momentum, and Newton's method for eps.
    """
    budget, state = Budget(0, norm), goal(images, labels, rivals)
    widest, taken = budget.widest(state["clean"][0].size), 0

    def measure(state: State) -> State:
        is_smooth = taken < smooth * steps
        found = measure_gradient(classifier, rival_gap, state, any_wrong=True, smooth=is_smooth)
        distance, fools = budget.distance(state["clean"], state["x"]), found["margin"] > 0
        margin = np.where(fools, 1 / (distance + 1e-30), found["margin"])
        return found | {"margin": margin, "has_fooled": state["has_fooled"] | fools}

    def step(state: State, index: int) -> State:
        nonlocal taken
        taken, left = index + 1, math.cos(math.pi / 2 * index / steps) ** 4  # from 1 to 0
        size = _LAST_STRIDE + (stride - _LAST_STRIDE) * left
        clean, x, gradient = state["clean"], state["x"], state["gradient"]
        change = x - clean
        if index or start is not None:
            eps = np.minimum(state["eps"] * _towards_boundary(state, change, _MOVE * size), widest)
            change *= per_image(eps / np.maximum(state["eps"], 1e-30), x)
        else:
            eps = np.clip(_if_linear(state, norm), *np.multiply(_FIRST_EPS, widest, dtype="f"))

        if norm == "l2":
            gradient = usable(x, gradient)
        velocity = _MOMENTUM * state["velocity"] + (1 - _MOMENTUM) * unit(gradient)
        direction = np.sign(velocity) if norm == "linf" else velocity / (1 - _MOMENTUM**taken)
        change += per_image(size * eps, x) * direction
        x = budget.project(clean, clean + change, per_image(eps, x))
        # L2 may leave a part of eps unspent, and Newton's method needs the true size.
        eps = eps if norm == "linf" else np.maximum(budget.distance(clean, x), eps / 2)
        return {"x": x, "eps": eps, "velocity": velocity}

    x = state["clean"] if start is None else np.asarray(start, np.float32)
    state |= {"x": x, "eps": budget.distance(state["clean"], x), "velocity": np.zeros_like(x)}
    state["has_fooled"] = np.zeros(len(x), bool)
    return search(state, measure, step, steps, stop_early=False)


def _if_linear(state: State, norm: str) -> np.ndarray:
    """The distance to the boundary, were the model linear."""
    useful = usable(state["x"], state["gradient"]).reshape(len(state["x"]), -1)
    slope = np.abs(useful).sum(axis=1) if norm == "linf" else length(useful)
    return np.nan_to_num(-state["loss"] / (slope + 1e-20))


def _towards_boundary(state: State, change: np.ndarray, move: float) -> np.ndarray:
    """The factor by which `change` would just reach the boundary, within `move` of 1."""
    slope = np.einsum("ij,ij->i", *(x.reshape(len(x), -1) for x in (state["gradient"], change)))
    needed = np.nan_to_num(np.abs(state["loss"]) / np.maximum(slope, 1e-12))
    fools, furthest = state["margin"] > 0, np.where(state["has_fooled"], move, _GROWTH)
    return (1 + np.where(fools, -1, 1) * np.clip(needed, _LEAST_MOVE, furthest)).astype(np.float32)
