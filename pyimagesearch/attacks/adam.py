"""The attack tutorial's loop: Adam changes a photo until the model is sure of the wrong class."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from ..budget import per_image
from ..canvas import Canvas
from ..classifier import Classifier
from ..losses import NO_TARGET, own_sigmoid, two_entropies
from .goals import lead
from .loop import Found, State, search

OnStep = Callable[[int, np.ndarray], None]  # gets each step's number and losses

# Short memories suit an attack that is over in a dozen steps.
_BETA1, _BETA2 = 0.3, 0.5


def adam(
    classifier: Classifier,
    canvases: Sequence[Canvas],
    labels: np.ndarray,
    targets: np.ndarray,
    levels: np.ndarray,
    *,
    confidence: float = 0.99,
    steps: int = 500,
    start: np.ndarray | None = None,
    on_step: OnStep | None = None,
) -> Found:
    """Find each photo's delta, of at most `levels` 8-bit levels, that works in all its views.

    The views are made from rounded pixels by the real codec and resizers, and the gradient passes
    straight through them.

    Kingma and Ba, "Adam" (2015), https://arxiv.org/abs/1412.6980; Athalye et al., "Synthesizing
    Robust Adversarial Examples" (2018), https://arxiv.org/abs/1707.07397, for the views.
    """
    counter = itertools.count()
    apart = classifier.has_sigmoids(canvases[0].shape)  # then scores do not share out one whole
    loss = own_sigmoid if apart else two_entropies

    def measure(state: State) -> State:
        """Paint each delta, state["x"], on its photo, and ask the model."""
        going = [canvases[row] for row in state["row"]]
        views = np.stack([c.views(delta) for c, delta in zip(going, state["x"], strict=True)])
        photos, copies, *shape = views.shape
        goals = [np.repeat(classes[state["row"]], copies) for classes in (labels, targets)]
        images = views.reshape(-1, *shape) / np.float32(255)
        logits, gain, gradient = classifier.gradient(loss, images, *goals)

        leads = _lead_in_confidence(logits, goals[0], goals[1], confidence, apart)
        gradient = np.nan_to_num(gradient, copy=False).reshape(views.shape)
        gradient = np.stack([c.pull_back(g) for c, g in zip(going, gradient, strict=True)])
        if on_step:
            on_step(next(counter), -gain)
        return {"gradient": gradient, "lead": leads.reshape(photos, copies).min(axis=1)}

    def step(state: State, index: int) -> State:
        """Adam's update, clipped to the budget."""
        gradient, eps = state["gradient"], per_image(levels[state["row"]], state["x"]).astype("f")
        mean = _BETA1 * state["mean"] + (1 - _BETA1) * gradient
        square = _BETA2 * state["square"] + (1 - _BETA2) * gradient**2
        unbiased = (1 - _BETA2 ** (index + 1)) ** 0.5 / (1 - _BETA1 ** (index + 1))
        rate = eps * (0.9 / (1 + index / 3) + 0.2 / (1 + index / 150))  # leap, then settle
        delta = state["x"] + rate * unbiased * mean / (np.sqrt(square) + 1e-20)
        return {"x": delta.clip(-eps, eps), "mean": mean, "square": square}

    zeros = np.zeros((len(canvases), *canvases[0].shape), np.float32)
    first = {"x": zeros if start is None else start, "mean": zeros, "square": zeros}
    return search(first, measure, step, steps)


def _lead_in_confidence(
    logits: np.ndarray, labels: np.ndarray, targets: np.ndarray, confidence: float, apart: bool
) -> np.ndarray:
    """In log-odds, how far the target (or else the best wrong class) is past `confidence`."""
    rows = np.arange(len(logits))
    wrong = np.where(np.arange(logits.shape[1]) == labels[:, None], -np.inf, logits)
    winners = np.where(targets == NO_TARGET, wrong.argmax(axis=1), targets)
    margin = lead(logits, labels, winners)
    rest = np.where(np.arange(logits.shape[1]) == winners[:, None], -np.inf, logits)
    odds = logits[rows, winners] - (0 if apart else np.logaddexp.reduce(rest, axis=1))
    needed = np.log((confidence + 1e-7) / (1 - confidence + 1e-7)) + 1e-3  # with room for rounding
    return np.minimum(odds - needed, margin)
