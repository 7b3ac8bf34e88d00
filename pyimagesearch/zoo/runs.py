"""Runs of format 1, whose models do not list their training images: working those out."""

import hashlib
from contextlib import suppress
from pathlib import Path

import numpy as np

from ..cli.run_folder import SETTINGS, read_settings
from ..datasets import Dataset, load_data
from ..datasets.splits import Split
from ..errors import InputError


def fingerprint(split: Split) -> str:
    """How format 1 told data sets apart: by their labels and eight of their images."""
    images = split.read(np.linspace(0, len(split) - 1, 8).astype(int))
    return hashlib.sha256(split.labels.tobytes() + images.tobytes()).hexdigest()


def trained_on(model: Path, at_hand: Split) -> np.ndarray | None:
    """The digests of the images that the run in the model's folder trained on, or may have.

    Its data is where its settings say or, if it has moved, it may be the data `at_hand`.
    """
    folder = model.resolve().parent
    settings = read_settings(folder) if (folder / SETTINGS).exists() else {}
    if not settings.get("fingerprint"):
        return None
    with suppress(InputError):
        size = settings["image_size"]
        data = load_data(settings["data"], shape=(size, size, None), on_white=True)
        train = data.train or data.test  # all of it, if it has changed: its fifth is another now
        if fingerprint(train) == settings["fingerprint"]:
            train, test = data.for_training()
            if settings["finetune_split"] == "test" and model.name == "finetune.keras":
                return np.concatenate([train.digests, test.digests])
        return train.digests
    if fingerprint(at_hand) != settings["fingerprint"]:
        return None
    was_whole = at_hand.for_training_only
    return (at_hand if was_whole else Dataset(None, at_hand).for_training()[0]).digests
