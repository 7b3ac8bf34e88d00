"""Comparing an evaluation with an earlier one, image by image."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..budget import is_within
from ..errors import InputError, first_line
from .statistics import CHANCE, sign_test

_SAME_DISTANCE = 1.05  # a smaller ratio may come from the search's own luck


@dataclass(frozen=True)
class Comparison:
    figure: str  # "clean_accuracy", "robust_accuracy" or "median_distance"
    eps: float | None
    images: int  # that both runs have
    before: float | None  # None for a median among unbroken images
    after: float | None
    better: int  # images
    worse: int

    @property
    def p_value(self) -> float:
        """The two-sided sign test, on the images that changed."""
        return min(2 * sign_test(max(self.better, self.worse), min(self.better, self.worse)), 1)

    @property
    def verdict(self) -> str:
        if self.p_value >= CHANCE:
            return "within noise"
        return "better" if self.better > self.worse else "worse"

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"p_value": self.p_value, "verdict": self.verdict}


@dataclass(frozen=True)
class Record:
    """As much of a report's JSON as a comparison needs. Arrays have a row for each image."""

    norm: str
    attacks: list[str]
    transfer: bool
    keys: list[tuple]
    right: np.ndarray
    robust: dict[float, np.ndarray]  # by eps
    distances: np.ndarray | None

    def robust_at(self, eps: float) -> np.ndarray | None:
        for known, robust in self.robust.items():
            if np.isclose(known, eps, rtol=1e-3, atol=0):  # 8/255 may be typed as 0.03137
                return robust
        return None if self.distances is None else ~is_within(self.distances, eps)


def read_baseline(source: Any) -> Record:
    """From a `Report`, or the file that `--json` saved."""
    if isinstance(source, Record):
        return source
    remedy = "give a file that evaluate --json saved, and make it again if it is from release 0.1.0"
    try:
        is_report = hasattr(source, "as_json")
        content = source.as_json() if is_report else json.loads(Path(source).read_bytes())
        if "per_image" not in content:
            raise ValueError("it has no result for each image")
        images, run = content["per_image"], content["run"]
        robust = np.array([image["robust"] for image in images], bool).T
        distances = np.array([image["distance"] for image in images], float)  # null becomes NaN
        return Record(
            content["norm"],
            [*map(str, run["attacks"])],
            bool(run["source_model"]),
            _keys((str(image["id"]), int(image["label"])) for image in images),
            np.array([image["prediction"] == image["label"] for image in images]),
            {float(r["eps"]): row for r, row in zip(content["results"], robust, strict=True)},
            np.where(np.isnan(distances), np.inf, distances) if "distances" in content else None,
        )
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise InputError(f"{source} is no baseline ({first_line(error)}); {remedy}") from error


def check_settings(earlier: Record, norm: str, eps: Sequence[float], smallest: bool) -> None:
    if earlier.norm != norm:
        raise InputError(f"the baseline has the norm {earlier.norm}; give --norm {earlier.norm}")
    if not smallest and all(earlier.robust_at(value) is None for value in eps):
        typed = " ".join(f"{value:.6g}" for value in earlier.robust)
        raise InputError(f"the baseline has none of these eps; give --eps {typed}, or --smallest")


def check_images(earlier: Record, ids: Sequence[str], labels: np.ndarray) -> None:
    """Both may leave some images out, but they must be runs on one data set."""
    shared = len({*earlier.keys} & {*_keys(zip(ids, labels.tolist(), strict=True))})
    if shared <= min(len(earlier.keys), len(ids)) / 2:
        raise InputError(
            f"only {shared} of these {len(ids)} images are among the baseline's "
            f"{len(earlier.keys)}, with the same label; give it the same --data, --classes, "
            "--limit and --seed"
        )


def compare(earlier: Record, now: Record) -> tuple[list[Comparison], list[str]]:
    """Each figure that both have, on the images that both have; and any warnings."""
    place = {key: row for row, key in enumerate(earlier.keys)}
    old, new = np.array([(place[key], row) for row, key in enumerate(now.keys) if key in place]).T

    def shares(figure: str, eps: float | None, before: np.ndarray, after: np.ndarray) -> Comparison:
        before, after = before[old], after[new]
        counts = int(np.sum(after > before)), int(np.sum(after < before))
        return Comparison(figure, eps, len(old), float(before.mean()), float(after.mean()), *counts)

    comparisons = [shares("clean_accuracy", None, earlier.right, now.right)]
    for eps in now.robust or earlier.robust:
        before, after = earlier.robust_at(eps), now.robust_at(eps)
        if before is not None and after is not None:
            comparisons.append(shares("robust_accuracy", eps, before, after))
    if earlier.distances is not None and now.distances is not None:
        comparisons.append(_compare_distances(earlier.distances[old], now.distances[new]))
    return comparisons, _warnings(earlier, now, len(old))


def _compare_distances(before: np.ndarray, after: np.ndarray) -> Comparison:
    was, now = (m if (m := float(np.median(x))) < np.inf else None for x in (before, after))
    better, worse = np.sum(after > _SAME_DISTANCE * before), np.sum(before > _SAME_DISTANCE * after)
    return Comparison("median_distance", None, len(before), was, now, int(better), int(worse))


def _warnings(earlier: Record, now: Record, shared: int) -> list[str]:
    warnings = []
    if shared < max(len(earlier.keys), len(now.keys)):
        warnings.append(
            f"the baseline has {len(earlier.keys)} images and this run {len(now.keys)}; "
            f"they are compared on the {shared} that both have"
        )
    if (earlier.attacks, earlier.transfer) != (now.attacks, now.transfer):
        warnings.append(
            f"the baseline met other attacks ({', '.join(earlier.attacks)}"
            f"{', made on another model' * earlier.transfer}), which may explain a difference"
        )
    return warnings


def _keys(labelled: Iterable[tuple[str, int]]) -> list[tuple]:
    """Copies of one image are numbered, so that each is paired once."""
    copies: Counter[tuple] = Counter()
    keys = []
    for key in labelled:
        copies[key] += 1
        keys.append((*key, copies[key]))
    return keys
