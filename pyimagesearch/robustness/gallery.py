"""Keeping a few of the weakest images to show, from as many classes as there are."""

from collections import Counter
from typing import NamedTuple

import numpy as np

SIZE = 8


class Example(NamedTuple):
    weakness: tuple[float, float]  # sorts the weakest first
    position: int  # in `Report.per_image`
    label: int
    clean: np.ndarray
    adversary: np.ndarray


def weakest(examples: list[Example]) -> list[Example]:
    """Each class's weakest image, then each one's second weakest, as far as there is room."""
    met: Counter[int] = Counter()
    ranked = []
    for example in sorted(examples, key=lambda example: example.weakness):
        ranked.append((met[example.label], example))
        met[example.label] += 1
    chosen = (example for _, example in sorted(ranked, key=lambda pair: pair[0])[:SIZE])
    # Copies, so that a chunk of images is not held for the sake of one.
    return [x._replace(clean=x.clean.copy(), adversary=x.adversary.copy()) for x in chosen]
