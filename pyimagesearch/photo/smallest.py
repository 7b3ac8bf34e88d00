"""The fewest levels with which an attack reaches its goal."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np


def smallest(attack: Callable[..., list], count: int, ceiling: int, confidence: float) -> list:
    """For each of `count` photos: the least for the confidence or, failing that, for the class.

    `attack(rows, levels, confidence)` gives an `Adversary` for each row. The budget doubles up to
    the `ceiling`, and is then bisected.
    """
    best: dict[Any, Any] = {}
    enough = np.full(count, ceiling + 1)
    for goal in [confidence, 0] if 0 < confidence < 1 else [0]:  # no model is ever quite certain
        too_low = np.where(enough > ceiling, min(0, ceiling - 1), enough - 1)
        while (undecided := enough - too_low > 1).any():
            doubled = np.clip(2 * too_low, too_low + 1, ceiling)
            tries = np.where(enough > ceiling, doubled, (too_low + enough) // 2)
            levels = int(tries[undecided].min())
            rows = np.flatnonzero(undecided & (tries == levels))
            for row, result in zip(rows, attack(rows, levels, goal), strict=True):
                reached = result.confident if goal else result.success and not result.is_frail
                (enough if reached else too_low)[row] = levels
                if reached or levels == ceiling:
                    best[row] = result if result.largest_change else replace(result, levels=0)
    return [best[row] for row in range(count)]
