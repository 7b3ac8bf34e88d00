"""How much of a figure could be chance."""

import math

import numpy as np

CHANCE = 0.05  # a difference that chance gives more often than this is noise


def wilson(share: float, count: int) -> tuple[float, float]:
    """The 95% interval around a share that was found among `count` images."""
    spread = 1.96**2 / count
    reach = math.sqrt(spread * share * (1 - share) + spread**2 / 4)
    low, high = ((share + spread / 2 + side) / (1 + spread) for side in (-reach, reach))
    return max(low, 0), min(high, 1)


def sign_test(won: int, lost: int) -> float:
    """The chance that a fair coin would lose so seldom. For paired images, it is McNemar's test."""
    tosses, k = won + lost, np.arange(1, lost + 1)
    log_ways = np.append(0, np.cumsum(np.log((tosses - k + 1) / k)))  # to lose 0, 1... `lost` times
    return math.exp(np.logaddexp.reduce(log_ways) - tosses * math.log(2))
