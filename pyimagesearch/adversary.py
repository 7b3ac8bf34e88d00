"""What a photo attack is asked for, and what it hands back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from .budget import Budget
from .errors import InputError
from .files import PathLike, atomic
from .images import JPEG_SUFFIXES, OUTPUT_SUFFIXES


@dataclass(frozen=True, kw_only=True)
class Settings:
    eps: float | None = None  # 2/255 if not given; with `smallest` it is a ceiling, and 1
    confidence: float | None = None  # stop once the model is this sure; see `confidence_for`
    steps: int = 500
    smallest: bool = False  # find the fewest levels that reach the goal
    keep_size: bool = False  # change the photo at its own size, for any usual resizer
    suffix: str = ".png"  # the format of the file
    jpeg_quality: int | None = (
        None  # of a JPEG file (95), or of a copy that a lossless one survives
    )
    mask: np.ndarray | None = None  # (height, width), nonzero where pixels may change

    def __post_init__(self) -> None:
        if self.eps and not self.levels:
            raise InputError(
                f"eps {self.eps:g} is less than one 8-bit level, so no file could show the change; "
                "use 1/255 or more"
            )
        if self.confidence is not None and not 0 <= self.confidence <= 1:
            raise InputError(f"confidence runs from 0 to 1, such as 0.99, not {self.confidence:g}")
        if self.steps < 0:
            raise InputError(f"steps must be 0 or more, not {self.steps}")
        if self.jpeg_quality not in (None, *range(1, 101)):
            raise InputError(f"JPEG quality runs from 1 to 100, not {self.jpeg_quality}")
        if self.suffix not in OUTPUT_SUFFIXES:
            raise InputError(f"the suffix must be one of {', '.join(OUTPUT_SUFFIXES)}")

    @property
    def levels(self) -> int:
        """The budget in whole 8-bit levels, rounded down."""
        default = 1 if self.smallest else 2 / 255
        return math.floor(Budget(default if self.eps is None else self.eps).eps * 255 + 1e-4)

    def confidence_for(self, target: object) -> float:
        """0.99 if not given. But the smallest untargeted change has only to alter the answer."""
        default = 0 if self.smallest and target is None else 0.99
        return default if self.confidence is None else self.confidence

    @property
    def qualities(self) -> tuple[int | None, ...]:
        """The JPEG round trips that the result must survive. None stands for no compression."""
        if self.suffix in JPEG_SUFFIXES:
            return (self.jpeg_quality or 95,)
        return (None, self.jpeg_quality) if self.jpeg_quality else (None,)


class Verdict(NamedTuple):
    label: int
    confidence: float


@dataclass(frozen=True, kw_only=True)
class Adversary:
    original: np.ndarray = field(repr=False)  # uint8, the photo at the size of the file
    image: np.ndarray = field(repr=False)  # uint8, decoded from `file`
    file: bytes = field(repr=False)
    before: Verdict  # the model's answer for `original`
    verdicts: dict[str, Verdict]  # its answers for `image`, by view; the plain one is first
    source: int
    target: int | None
    levels: int  # the budget that was used, which applies before any JPEG compression
    settings: Settings = field(repr=False)

    @property
    def label(self) -> int:
        return next(iter(self.verdicts.values())).label

    @property
    def confidence(self) -> float:
        return next(iter(self.verdicts.values())).confidence

    @property
    def success(self) -> bool:
        """Whether every view gets the class that was asked for."""
        labels = {verdict.label for verdict in self.verdicts.values()}
        return self.source not in labels if self.target is None else labels == {self.target}

    @property
    def confident(self) -> bool:
        """Whether every view also reaches the confidence that was asked for."""
        least = min(verdict.confidence for verdict in self.verdicts.values())
        return self.success and least >= self.settings.confidence_for(self.target)

    @property
    def largest_change(self) -> int:
        """In levels, between the original and the file."""
        return int(cv2.norm(self.original, self.image, cv2.NORM_INF))

    def as_json(self, names: Sequence[str]) -> dict:
        def named(index: int, confidence: float) -> dict:
            return {"index": index, "label": names[index], "confidence": confidence}

        return {
            "success": self.success,
            "confident": self.confident,
            "target": self.target,
            **named(self.label, self.confidence),
            "levels": self.levels,
            "largest_change": self.largest_change,
            "before": named(*self.before),
            "views": {view: named(*verdict) for view, verdict in self.verdicts.items()},
        }

    def save(self, path: PathLike) -> None:
        wanted = JPEG_SUFFIXES if self.settings.suffix in JPEG_SUFFIXES else [self.settings.suffix]
        if Path(path).suffix.lower() not in wanted:
            raise InputError(
                f"this is a {self.settings.suffix} file; for another format, "
                "attack with Settings(suffix=...)"
            )
        with atomic(path) as draft:
            draft.write_bytes(self.file)
