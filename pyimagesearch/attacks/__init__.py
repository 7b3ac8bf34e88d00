"""Attacks on a `Classifier`. Each takes images in 0-1, integer labels and an eps."""

from .apgd import apgd
from .loop import Found
from .pgd import fgsm, pgd
from .square import square

__all__ = ["Found", "apgd", "fgsm", "pgd", "square"]
