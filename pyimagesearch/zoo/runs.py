"""Stored runs: their settings, and for format 1, whose models have no record, their images."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..datasets import Dataset, load_data
from ..datasets.splits import Split
from ..errors import InputError, first_line
from ..files import RUN_SETTINGS

FORMAT = 2
_PROBES = 50  # images that show whether two data sets are one
PIPELINE_DEFAULTS = {  # the flags that say how a model is fed
    **dict.fromkeys(("input_range", "preprocess", "mean", "std", "crop", "input_shape")),
    **dict.fromkeys(("bgr", "insist"), False),
}
DEFAULTS: dict[str, Any] = {
    "defense": ["finetune", "pgd"],
    "eps": 0.1,
    "effort": "normal",
    "epochs": None,
    "learning_rate": None,
    "limit": None,
    "arch": None,
    "data": None,
    "image_size": None,
    "finetune_split": "train",
    "seed": 0,
    "model": None,
    **PIPELINE_DEFAULTS,
}
_KINDS: dict[str, Any] = {  # of those whose default is None, unless they are whole numbers
    **dict.fromkeys(("data", "arch", "model", "preprocess"), str),
    **dict.fromkeys(("learning_rate", "crop"), float),
    **dict.fromkeys(("input_range", "mean", "std", "input_shape"), list),
}


def read_settings(folder: Path) -> dict[str, Any]:
    path = folder / RUN_SETTINGS
    try:
        settings = {"effort": "normal"} | dict(json.loads(path.read_bytes()))
        version = int(settings.pop("format"))
        if version == 1:
            settings |= {"learning_rate": None, "limit": None, "model": None} | PIPELINE_DEFAULTS
        if version <= FORMAT:
            for name, default in DEFAULTS.items():
                kind = _KINDS.get(name, int) | None if default is None else type(default)
                if not isinstance(settings[name], kind):
                    raise ValueError(f"its {name} is {settings[name]!r}")
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(
            f"{path} is damaged ({first_line(error)}); restore it, or move it away"
        ) from error
    if version > FORMAT:
        raise InputError(f"{folder} was written by a newer release; upgrade this one")
    if version == 1 and (folder / "classes.txt").exists():
        settings["classes"] = (folder / "classes.txt").read_text("utf-8", "replace").splitlines()
    return settings


def fingerprint(split: Split) -> str:
    """How format 1 told data sets apart: by their labels and eight of their images."""
    images = split.read(np.linspace(0, len(split) - 1, 8).astype(int))
    return hashlib.sha256(split.labels.tobytes() + images.tobytes()).hexdigest()


def trained_on(model: Path, at_hand: Split) -> np.ndarray | None:
    """The digests of the images that the run in the model's folder trained on, or may have.

    Its data is where its settings say or, if it has moved, it may be the data `at_hand`.
    """
    folder = model.resolve().parent
    settings = read_settings(folder) if (folder / RUN_SETTINGS).exists() else {}
    if not settings.get("fingerprint"):
        return None
    data = None
    with suppress(InputError):
        data = load_data(settings["data"], shape=at_hand.shape, on_white=True)
    if data and fingerprint(data.train or data.test) == settings["fingerprint"]:
        train, test = data.for_training()
        leaked = settings["finetune_split"] == "test" and model.name == "finetune.keras"
        return np.concatenate([train.digests, test.digests]) if leaked else train.digests
    if data and not data.train and np.isin(at_hand.first(_PROBES).digests, data.test.digests).all():
        raise InputError(
            f"{settings['data']} has changed since the run in {folder}, whose release kept no list "
            "of its training images; give images that were never in it, or train again"
        )
    if data:
        return (data.train or data.test).digests
    if fingerprint(at_hand) != settings["fingerprint"]:
        return None
    was_whole = at_hand.for_training_only
    return (at_hand if was_whole else Dataset(None, at_hand).for_training()[0]).digests
