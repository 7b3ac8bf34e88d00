"""ImageNet's 1,000 labels, from the bundled `imagenet_class_index.json`."""

import functools
import json
from pathlib import Path

import numpy as np


@functools.cache
def imagenet_classes() -> list[list[str]]:
    """[WordNet id, label] for each index."""
    return [
        *json.loads(Path(__file__).with_name("imagenet_class_index.json").read_bytes()).values()
    ]


def imagenet_names() -> tuple[str, ...]:
    return tuple(label for _, label in imagenet_classes())


def get_class_idx(label: str) -> int | None:
    """The index of a `label`, such as 341 for "hog", or None.

    "crane" and "maillot" each name two classes. Like the tutorial's, this gives the later one.
    """
    return {name: index for index, name in enumerate(imagenet_names())}.get(label)


def decode_predictions(preds: np.ndarray, top: int = 5) -> list[list[tuple]]:
    """Keras's, with no download: the `top` (WordNet id, label, score) for each row of `preds`."""
    return [
        [(*imagenet_classes()[i], row[i]) for i in np.argsort(-row)[:top]]
        for row in np.asarray(preds)
    ]
