"""The one loop behind these attacks, which differ in start, measure and step."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

# Named arrays, each with one row for every image that is still being attacked. "x" is the
# point being optimised, and "margin" is how far past its goal it is: positive means done.
State = dict[str, np.ndarray]

_TREND_STEPS = 4  # over which an image's pace is measured
_LUCK = 0.1  # of its progress so far, which it may still gain on top of that pace


class Found(NamedTuple):
    """The best point for each image, and its margin."""

    images: np.ndarray
    margin: np.ndarray

    @property
    def success(self) -> np.ndarray:
        return self.margin > 0


def search(
    state: State,
    measure: Callable[[State], State],
    step: Callable[[State, int], State],
    steps: int,
    *,
    give_up: bool = False,
    stop_early: bool = True,
) -> Found:
    """Measure and step in turn. Keeps each image's best point; finished images leave the batch.

    With `give_up`, so do images that are too far from the goal to get there at their pace.
    Without `stop_early`, all go on to the last step.
    """
    best = Found(state["x"].copy(), np.full(len(state["x"]), -np.inf, np.float32))
    state = {**state, "row": np.arange(len(state["x"]))}
    history = []

    for index in range(steps + 1):
        state |= measure(state)
        rows, margin = state["row"], state["margin"]

        better = margin > best.margin[rows]
        best.images[rows[better]] = state["x"][better]
        best.margin[rows[better]] = margin[better]

        finished = margin > 0
        if give_up:
            history.append(best.margin.copy())
            finished |= _hopeless(history, steps - index)[rows]
        finished &= stop_early
        if finished.all() or index == steps:
            break
        if finished.any():
            state = {name: values[~finished] for name, values in state.items()}
        state |= step(state, index)

    return best


def _hopeless(history: list[np.ndarray], steps_left: int) -> np.ndarray:
    """Images that would miss the goal at their recent pace, even with some luck."""
    now = history[-1]
    if len(history) <= _TREND_STEPS:
        return np.zeros(len(now), bool)
    pace = (now - history[-1 - _TREND_STEPS]) / _TREND_STEPS
    return now + pace * steps_left + _LUCK * (now - history[0]) < 0


def restarted(attempt: Callable[[State], Found], state: State, restarts: int) -> Found:
    """The best of several attempts, each on the images that the earlier ones left standing."""
    best = attempt(state)
    for _ in range(restarts - 1):
        rows = np.flatnonzero(~best.success)
        if not len(rows):
            break
        found = attempt({name: values[rows] for name, values in state.items()})
        better = found.margin > best.margin[rows]
        best.images[rows[better]] = found.images[better]
        best.margin[rows[better]] = found.margin[better]
    return best
