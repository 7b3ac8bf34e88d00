"""What was run, in enough detail to tell whether another run had the same model and data."""

import hashlib
import platform
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from .. import __version__
from ..classifier import Classifier
from ..datasets.splits import Split
from ..files import sha256
from ..speed.imports import keras, tf
from ..zoo.seen import weights_digest


def image_ids(split: Split) -> list[str]:
    """Files go by their bytes, so that models of different sizes can be compared on them."""
    if split.files is None:
        return [f"{digest:016x}" for digest in split.digests]
    return [sha256(file)[:16] for file in split.files]


def describe_model(classifier: Classifier) -> dict[str, Any]:
    weights, crop = classifier.model.get_weights(), classifier.crop
    return {
        "weights_sha256": weights_digest(weights) if weights else None,
        "pipeline": classifier.pipeline.flags() + (f" --crop {crop:g}" if crop else ""),
    }


def describe_file(path: Path) -> dict[str, Any]:
    """For a folder, the hash is that of its files' hashes, in the order of their names."""
    if not path.is_dir():
        return {"sha256": sha256(path) if path.is_file() else None}
    return {"sha256": _of_lines([sha256(x) for x in sorted(path.rglob("*")) if x.is_file()])}


def describe_run(
    classifier: Classifier,
    source: Classifier | None,
    split: Split,
    ids: Sequence[str],
    attacks: Sequence[str],
    seed: int,
) -> dict[str, Any]:
    labelled = sorted(f"{image} {label}" for image, label in zip(ids, split.labels, strict=True))
    libraries = {"tensorflow": tf, "keras": keras, "numpy": np}
    return {
        "model": describe_model(classifier),
        "source_model": source and describe_model(source),
        "data": {"sha256": _of_lines(labelled), "shape": [*split.shape]},
        "attacks": [*attacks],
        "seed": int(seed),
        "versions": {"pyimagesearch": __version__, "python": platform.python_version()}
        | {name: library.__version__ for name, library in libraries.items()},
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
    }


def _of_lines(lines: Sequence[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()
