"""What the unmodified models make of a finished file."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ..adversary import Settings
from ..classifier import Classifier
from ..errors import InputError
from ..files import PathLike, atomic
from ..images import JPEG_SUFFIXES, read_photo
from . import handling
from .views import Canvas

STURDY_SHARE = 0.9  # of the views drawn to judge it, that a sturdy file keeps its class in
_LEAST_SHARE = 0.5  # below which it is a miss


class Verdict(NamedTuple):
    label: int
    confidence: float


class Goal(NamedTuple):
    """With one model."""

    before: Verdict  # its answer for the photo
    source: int  # the class to leave
    target: int | None

    def is_met(self, verdict: Verdict) -> bool:
        label, confidence = verdict
        reached = label != self.source if self.target is None else label == self.target
        return reached and not np.isnan(confidence)


class Outcome(NamedTuple):
    """With one model."""

    goal: Goal
    verdicts: dict[str, Verdict]  # by view; the plain one is first
    trials: dict[str, list[bool]]  # for `sturdy`: whether each view of each kind of handling held

    @property
    def success(self) -> bool:
        return all(map(self.goal.is_met, self.verdicts.values()))

    @property
    def after(self) -> Verdict:
        return next(iter(self.verdicts.values()))

    @property
    def held(self) -> float | None:
        return float(np.concatenate([*self.trials.values()]).mean()) if self.trials else None


@dataclass(frozen=True, kw_only=True)
class Adversary:
    original: np.ndarray = field(repr=False)  # uint8, the photo at the size of the file
    image: np.ndarray = field(repr=False)  # uint8, decoded from `file`
    file: bytes = field(repr=False)
    suffix: str  # of that file
    models: dict[str, Outcome]  # by name
    wanted: float  # the confidence that was asked for
    levels: int  # the budget that was used, which applies before any JPEG compression
    losses: list[float] = field(default_factory=list, repr=False)  # one a step

    @property
    def first(self) -> Outcome:
        """With the first model, which the next five are about."""
        return next(iter(self.models.values()))

    @property
    def before(self) -> Verdict:
        return self.first.goal.before

    @property
    def source(self) -> int:
        return self.first.goal.source

    @property
    def target(self) -> int | None:
        return self.first.goal.target

    @property
    def label(self) -> int:
        return self.first.after.label

    @property
    def confidence(self) -> float:
        return self.first.after.confidence

    @property
    def verdicts(self) -> dict[str, Verdict]:
        """By view and, where there are several, by model."""
        return {
            f"{name}, " * (len(self.models) > 1) + view: verdict
            for name, outcome in self.models.items()
            for view, verdict in outcome.verdicts.items()
        }

    @property
    def held(self) -> float | None:
        """For `sturdy`: the share of fresh random views that met the goal, with the worst model."""
        return min((x.held for x in self.models.values() if x.held is not None), default=None)

    @property
    def success(self) -> bool:
        """Whether every model gives every view the class that was asked for."""
        holds = self.held is None or self.held >= _LEAST_SHARE
        return holds and all(outcome.success for outcome in self.models.values())

    @property
    def is_sure(self) -> bool:
        return min(verdict.confidence for verdict in self.verdicts.values()) >= self.wanted

    @property
    def is_frail(self) -> bool:
        return self.held is not None and self.held < STURDY_SHARE

    @property
    def confident(self) -> bool:
        """Whether the file also has the confidence, and any sturdiness, that was asked for."""
        return self.success and self.is_sure and not self.is_frail

    @property
    def largest_change(self) -> int:
        """In levels, between the original and the file."""
        return int(cv2.norm(self.original, self.image, cv2.NORM_INF))

    def save(self, path: PathLike) -> None:
        """Write the very bytes that were judged."""
        fitting = JPEG_SUFFIXES if self.suffix in JPEG_SUFFIXES else [self.suffix]
        if Path(path).suffix.lower() not in fitting:
            raise InputError(f"this is a {self.suffix} file; attack with Settings(suffix=...)")
        with atomic(path) as draft:
            draft.write_bytes(self.file)


def goals_for(
    models: Mapping[str, Classifier], canvas: Canvas, source: int | None, target: int | None
) -> list[Goal]:
    """For each model. By default, the class to leave is its own answer."""
    goals = []
    for model, original in zip(models.values(), canvas.originals, strict=True):
        (before,) = _verdicts(model, [original])
        goals.append(Goal(before, before.label if source is None else source, target))
    return goals


def judge(
    models: Mapping[str, Classifier],
    canvas: Canvas,
    file: bytes,
    goals: list[Goal],
    settings: Settings,
) -> Adversary:
    """Decode the file as any reader would, and show every view of it to every model."""
    image, outcomes = read_photo(file).pixels, {}
    levels, wanted, _ = settings.filled_in(targeted=goals[0].target is not None)
    rng = np.random.default_rng([settings.seed, levels, 1])  # not the stream of the search
    for (name, model), goal in zip(models.items(), goals, strict=True):
        views, trials = canvas.views_of_file(image, model), defaultdict(list)
        verdicts = dict(zip(views, _verdicts(model, (x for x, _ in views.values())), strict=True))
        if settings.sturdy:
            kinds, handled = zip(*handling.trials(image, model, rng), strict=True)
            for kind, verdict in zip(kinds, _verdicts(model, handled), strict=True):
                trials[kind].append(goal.is_met(verdict))
        outcomes[name] = Outcome(goal, verdicts, dict(trials))
    return Adversary(
        original=canvas.base,
        image=image[..., : canvas.base.shape[2]],
        file=file,
        suffix=settings.suffix,
        models=outcomes,
        wanted=wanted,
        levels=levels,
    )


def _verdicts(model: Classifier, views: Iterable[np.ndarray]) -> list[Verdict]:
    probabilities = model.probabilities(np.stack([*views]) / np.float32(255))
    return [Verdict(int(row.argmax()), float(row.max())) for row in probabilities]
