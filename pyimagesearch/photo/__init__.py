"""Photos in, verified adversarial files out."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ..adversary import Settings, generate_targeted_adversaries
from ..classifier import Classifier, check_finite
from ..errors import InputError
from ..files import PathLike, atomic
from ..images import JPEG_SUFFIXES, Photo, read_photo
from ..losses import per_image_classes
from ..speed.imports import tf
from .smallest import smallest
from .views import Canvas, CanvasViews, canvas_for


def attack_photos(
    classifier: Classifier,
    photos: Sequence[np.ndarray | Photo | Canvas],
    target: int | Sequence[int] | None,
    settings: Settings = Settings(),  # noqa: B008 (it is frozen)
    *,
    source: int | None = None,
    on_step: Callable[..., None] | None = None,
) -> list[Adversary]:
    """Attack each photo, encode it as a file, and ask the model what that file shows.

    photos: uint8 RGB or grey arrays of any size, or what `read_photo` gives.
    target: the class to reach, for all photos or for each; None for any wrong class.
    settings: the budget, the goal and the file's format.
    source: the class to leave; by default the model's own answer.
    on_step: as in `generate_targeted_adversaries`.
    """
    if not len(photos):
        return []
    classifier.check_declaration()
    canvases = [canvas_for(photo, classifier, settings) for photo in photos]
    before = _verdicts(classifier, [canvas.fitted for canvas in canvases])
    confidences = [verdict.confidence for verdict in before]
    check_finite(np.fmax.reduce(confidences))  # NaN for only some photos is a miss for those
    answers = [verdict.label for verdict in before] if source is None else source
    classIdx, targets = (per_image_classes(given, len(photos)) for given in (answers, target))
    levels, wanted = settings.budget_and_confidence(targeted=target is not None)

    def attack(rows: np.ndarray, levels: int, confidence: float) -> list[Adversary]:
        """On these rows of the photos: all of them, unless `smallest` asks for some again."""
        views, losses = CanvasViews([canvases[row] for row in rows]), defaultdict(list)

        def note_step(step: int, loss: dict[int, float], last: bool) -> None:
            for index, value in loss.items():
                losses[rows[index]].append(float(value))
            if on_step:
                on_step(step, loss, last)

        delta = generate_targeted_adversaries(
            classifier,
            views.base,
            tf.Variable(tf.zeros_like(views.base)),
            classIdx[rows],
            None if target is None else targets[rows],
            settings.steps,
            eps=levels / 255,
            confidence=confidence,
            learning_rate=settings.learning_rate,
            views=views,
            on_step=note_step,
        )

        # Encode each file, decode it as any reader would, and show every view of it to the model.
        files = [canvases[row].encode(delta[index].numpy()) for index, row in enumerate(rows)]
        images = [read_photo(file).pixels for file in files]
        seen = [canvases[row].views_of_file(images[index]) for index, row in enumerate(rows)]
        after = iter(_verdicts(classifier, [view for named in seen for view in named.values()]))
        return [
            Adversary(
                original=canvases[row].base,
                image=image[..., : canvases[row].base.shape[2]],
                file=file,
                suffix=settings.suffix,
                before=before[row],
                verdicts={name: next(after) for name in named},
                source=int(classIdx[row]),
                target=None if target is None else int(targets[row]),
                wanted=wanted,
                levels=levels,
                losses=losses[row],
            )
            for row, file, image, named in zip(rows, files, images, seen, strict=True)
        ]

    if settings.smallest:
        return smallest(attack, len(photos), levels, wanted)
    return attack(np.arange(len(photos)), levels, wanted)


class Verdict(NamedTuple):
    label: int
    confidence: float


def _verdicts(classifier: Classifier, views: list[np.ndarray]) -> list[Verdict]:
    probabilities = classifier.probabilities(np.stack(views) / np.float32(255))
    return [Verdict(int(row.argmax()), float(row.max())) for row in probabilities]


@dataclass(frozen=True, kw_only=True)
class Adversary:
    original: np.ndarray = field(repr=False)  # uint8, the photo at the size of the file
    image: np.ndarray = field(repr=False)  # uint8, decoded from `file`
    file: bytes = field(repr=False)
    suffix: str  # of that file
    before: Verdict  # the model's answer for `original`
    verdicts: dict[str, Verdict]  # its answers for `image`, by view; the plain one is first
    source: int
    target: int | None
    wanted: float  # the confidence that was asked for
    levels: int  # the budget that was used, which applies before any JPEG compression
    losses: list[float] = field(repr=False)  # one a step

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
        reached = self.source not in labels if self.target is None else labels == {self.target}
        return reached and not np.isnan([*self.verdicts.values()]).any()

    @property
    def confident(self) -> bool:
        """Whether every view also reaches the confidence that was asked for."""
        return self.success and min(v.confidence for v in self.verdicts.values()) >= self.wanted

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
