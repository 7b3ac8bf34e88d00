"""What an evaluation found."""

import math
from dataclasses import dataclass, field

import numpy as np


@dataclass
class Result:
    eps: float
    after: dict[str, float]  # the accuracy left after each attack and all before it
    robust: np.ndarray = field(repr=False)  # for each image, whether it withstood them all
    proved: np.ndarray | None = field(repr=False)  # None where the model or norm allows no proof
    carried_over: float | None = None  # the accuracy that the examples for a smaller eps left

    @property
    def proved_accuracy(self) -> float | None:
        return None if self.proved is None else float(self.proved.mean())

    @property
    def robust_accuracy(self) -> float:
        return float(self.robust.mean())

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval: what other images from the same source could give."""
        return wilson(self.robust_accuracy, len(self.robust))


def wilson(share: float, count: int) -> tuple[float, float]:
    """The 95% interval around a share that was found among `count` images."""
    spread = 1.96**2 / count
    reach = math.sqrt(spread * share * (1 - share) + spread**2 / 4)
    low, high = ((share + spread / 2 + side) / (1 + spread) for side in (-reach, reach))
    return max(low, 0), min(high, 1)


@dataclass
class Report:
    images: int
    clean_accuracy: float
    norm: str
    results: list[Result]  # in the order that the eps were given
    warnings: list[str]
    # For the last eps: a few examples, by the image's position, and on request one for every
    # image, which is the clean image where none was found.
    samples: dict[int, np.ndarray] = field(repr=False)
    adversarial: np.ndarray | None = field(repr=False)
    rows: np.ndarray = field(repr=False)  # where in the data each of the images is
    seen_in_training: int  # how many were passed over for that reason

    def as_json(self) -> dict:
        results = [
            {
                "eps": result.eps,
                "robust_accuracy": result.robust_accuracy,
                "proved_accuracy": result.proved_accuracy,
                "interval": result.interval,
                "accuracy_carried_over": result.carried_over,
                "accuracy_after": result.after,
            }
            for result in self.results
        ]
        facts = {"images": self.images, "clean_accuracy": self.clean_accuracy, "norm": self.norm}
        facts["seen_in_training"] = self.seen_in_training
        return {**facts, "results": results, "warnings": self.warnings}
