"""When the loop of `adversary.py` is done with an image, and which delta it then keeps."""

import numpy as np

_PATIENCE = 6  # steps over which the pace is measured, at least; more in a long run
_POLISHING = 0.2  # of the steps: how far off the confidence may be, once the class is reached
_STREAK = 0.2  # of the steps: how many random views in a row must hold
_NOWHERE = -1e30  # for an image that is finished, or gives NaN


class Stop:
    """Takes every step, and keeps the last delta."""

    def __init__(self, delta: np.ndarray, confidence: float, steps: int, may_stall: bool) -> None:
        self.delta, self.steps, self.may_stall = delta, steps, may_stall
        # The confidence as log-odds, with room for rounding
        self.needed = np.log((confidence + 1e-7) / (1 - confidence + 1e-7)) + 1e-3
        # (steps so far, images), in the worst view. Above 0: the class, and the confidence.
        self.margin, self.sureness = np.empty((2, 0, len(delta)))

    def update(
        self, delta: np.ndarray, rows: np.ndarray, margin: np.ndarray, logOdds: np.ndarray
    ) -> np.ndarray:
        """Which rows are done, given the target's margin and odds in each view of each."""
        now = np.full((2, len(delta)), _NOWHERE)
        now[:, rows] = np.fmax(np.min([margin, logOdds - self.needed], axis=2), _NOWHERE)
        self.margin = np.vstack([self.margin, now[0]])
        self.sureness = np.vstack([self.sureness, now[1]])
        kept = self.to_keep(rows)
        self.delta[kept] = delta[kept]
        return self.are_done(rows)

    def to_keep(self, rows: np.ndarray) -> np.ndarray:
        return rows

    def are_done(self, rows: np.ndarray) -> np.ndarray:
        return np.zeros(len(rows), bool)


class Best(Stop):
    """For fixed views: keeps the best delta, and ends at the goal or when that is out of reach."""

    def progress(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At each step, towards the class or, once that was reached, the confidence; and which."""
        margin, sureness = self.margin[:, rows], self.sureness[:, rows]
        has_class = (margin > 0).any(axis=0)
        return np.where(has_class, np.where(margin > 0, sureness, _NOWHERE), margin), has_class

    def to_keep(self, rows: np.ndarray) -> np.ndarray:
        return rows[self.progress(rows)[0].argmax(axis=0) == len(self.margin) - 1]

    def are_done(self, rows: np.ndarray) -> np.ndarray:
        """An attack has stalled if the pace of its latest steps would not get there in time."""
        (progress, has_class), step = self.progress(rows), len(self.margin) - 1
        best, span = progress.max(axis=0), max(_PATIENCE, self.steps // 80, step // 3)
        if not self.may_stall or step <= span:
            return best > 0
        pace = (best - progress[:-span].max(axis=0)) / span
        time_left = np.where(has_class, _POLISHING * self.steps, self.steps - step)
        return (best > 0) | (best + pace * time_left < 0)


class Streak(Stop):
    """For random views, each of which is a fair test until its gradient is used."""

    def are_done(self, rows: np.ndarray) -> np.ndarray:
        streak = max(int(_STREAK * self.steps), _PATIENCE)
        margin, sureness = self.margin[-streak:, rows], self.sureness[-streak:, rows]
        return (margin.min(axis=0) > 0) & (sureness.max(axis=0) > 0) & (len(margin) == streak)
