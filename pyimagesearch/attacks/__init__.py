"""Attacks on a `Classifier`. Each returns a `Found`, and takes some of these parameters:

images, labels: a batch in 0-1, and each image's class index.
eps, norm: the largest change, measured in "linf" or "l2".
targets: a class to reach, for all images or for each; by default any wrong class will do.
loss: what is maximised, from `losses`.
steps, restarts: the length of an attempt, and how many each image gets.
seed: for the random starts.
"""

from .apgd import apgd
from .loop import Found
from .min_norm import min_norm
from .pgd import fgsm, pgd
from .square import square

__all__ = ["Found", "apgd", "fgsm", "min_norm", "pgd", "square"]
