"""Which images a model has seen in training, so that no figure is measured on them.

The record is a digest of each image. It is kept with the model in memory, inside the `.keras`
files that we save, and in a ledger under the model's weights. The ledger finds it again after
Keras's own `load_model` or `save`, which drop it.
"""

import hashlib
import os
import weakref
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from ..errors import InputError
from ..files import PathLike, atomic
from ..images.pipeline import Pipeline
from ..speed.imports import keras

_MAX_IMAGES = 50_000_000
_PIPELINE = "pipeline.txt"
_NO_DIGESTS = np.zeros(0, np.uint64)


class Seen(NamedTuple):
    trained: np.ndarray = _NO_DIGESTS
    validated: np.ndarray = _NO_DIGESTS  # the rest of the training data, as kept back to validate

    def union(self, other: Self | None) -> Seen:
        return Seen(*map(np.union1d, self, other or Seen(), strict=True))


_records: weakref.WeakKeyDictionary[keras.Model, Seen | None] = weakref.WeakKeyDictionary()


def seen_by(model: keras.Model) -> Seen | None:
    """None for a model that was trained elsewhere."""
    if known := _records.get(model):
        return known
    with suppress(OSError, ValueError, zipfile.BadZipFile):
        return read_record(_ledger_entry(model))
    return None


def remember(model: keras.Model, seen: Seen | None) -> None:
    _records[model] = seen


def enter_in_ledger(model: keras.Model, pipeline: Pipeline | None = None) -> None:
    """For the weights that the model has now, and the `pipeline` that fed it in training.

    A read-only home folder is no reason to stop.
    """
    entry = _ledger_entry(model)
    with suppress(OSError, InputError):
        entry.parent.mkdir(parents=True, exist_ok=True)
        with atomic(entry) as draft:
            add_record(draft, seen_by(model) or Seen())
            if pipeline and not callable(pipeline.preprocess):  # flags cannot tell functions apart
                with zipfile.ZipFile(draft, "a") as members:
                    members.writestr(_PIPELINE, pipeline.flags())


def was_trained_with(model: keras.Model, pipeline: Pipeline) -> bool:
    entry = _ledger_entry(model)
    with suppress(OSError, KeyError, zipfile.BadZipFile), zipfile.ZipFile(entry) as members:
        return members.read(_PIPELINE).decode() == pipeline.flags()
    return False


def add_record(archive: PathLike, seen: Seen) -> None:
    with zipfile.ZipFile(archive, "a") as members:
        for name, digests in seen._asdict().items():
            members.writestr(f"{name}_on.u64", digests.astype("<u8").tobytes())


def read_record(archive: PathLike) -> Seen | None:
    with zipfile.ZipFile(archive) as members:
        names = [f"{name}_on.u64" for name in Seen._fields]
        if not {*names} <= {*members.namelist()}:
            return None
        if any(members.getinfo(name).file_size > 8 * _MAX_IMAGES for name in names):
            raise InputError(f"it lists over {_MAX_IMAGES:,} training images")
        return Seen(*(np.frombuffer(members.read(name), "<u8") for name in names))


def weights_digest(weights: list[np.ndarray]) -> str:
    digest = hashlib.sha256()
    for array in weights:
        digest.update(array.tobytes())
    return digest.hexdigest()


def _ledger_entry(model: keras.Model) -> Path:
    home = os.environ.get("KERAS_HOME") or Path.home() / ".keras"
    return Path(home, "trained_on", f"{weights_digest(model.get_weights())}.zip")
