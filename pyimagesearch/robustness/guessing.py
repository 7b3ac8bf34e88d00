"""What a model's answers say of it, in training and in evaluation: does it only guess?"""

from typing import NamedTuple

import numpy as np

_ENOUGH_OF_A_CLASS = 5  # images, to say that it is given up


class Skill(NamedTuple):
    kappa: float  # 0 for any way of guessing, however lopsided the classes; 1 for no mistakes
    guesses: bool


def skill(answers: np.ndarray, labels: np.ndarray, classes: int) -> Skill:
    """Cohen's kappa: how far accuracy is above that of the same answers, dealt out at random.

    So a model that always names the largest class has none. A model only guesses if its kappa is
    under 0.1, or under 0.25 and within two standard errors of zero.
    """
    truths, said = (np.bincount(x[x >= 0], minlength=classes) / len(x) for x in (labels, answers))
    if truths.max() == 1:  # with images of one class, an even guesser is the only yardstick
        chance = 1 / classes
        variance = chance * (1 - chance)
    else:
        chance = float(truths @ said)
        variance = max(chance + chance**2 - np.sum(truths * said * (truths + said)), 0)
    kappa = (np.mean(answers == labels) - chance) / (1 - chance)
    noise = 2 * (variance / len(labels)) ** 0.5 / (1 - chance)
    return Skill(float(kappa), bool(kappa < np.clip(noise, 0.1, 0.25)))


def given_up(answers: np.ndarray, labels: np.ndarray) -> list[int]:
    """The classes that are never the answer, though there are enough images of them."""
    common = np.flatnonzero(np.bincount(labels) >= _ENOUGH_OF_A_CLASS)
    return np.setdiff1d(common, answers).tolist()
