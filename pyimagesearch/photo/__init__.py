"""Photos in, verified adversarial files out."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ..adversary import Settings, Verdict
from ..attacks import Found
from ..attacks.adam import OnStep, adam
from ..classifier import Classifier
from ..errors import InputError
from ..images import JPEG_SUFFIXES, Photo, encode, fit, read_photo
from ..losses import NO_TARGET
from . import Adversary
from .views import canvas_for


def attack_photos(
    classifier: Classifier,
    photos: Sequence[np.ndarray | Photo],
    target: int | Sequence[int] | None,
    settings: Settings = Settings(),  # noqa: B008 (it is frozen)
    *,
    source: int | None = None,
    on_step: OnStep | None = None,
) -> list[Adversary]:
    """Turn uint8 RGB photos of any size into the `target` class or, with None, any wrong one.

    `target` is one class for all photos, or one for each. `source` is the class to move away
    from, by default the model's own answer. `on_step` is that of `attacks.adam`.
    """
    checked = [_checked(photo) for photo in photos]
    if not checked:
        return []
    canvases = [canvas_for(photo, classifier.photo_shape, settings) for photo in checked]
    before = _verdicts(classifier, [fit(canvas.base, canvas.shape) for canvas in canvases])
    labels = np.array([verdict.label if source is None else source for verdict in before])
    wanted = np.ravel(NO_TARGET if target is None else target)
    if wanted.dtype.kind not in "iu" or len(wanted) not in (1, len(checked)):
        raise InputError("give the target as one class index, or one for each photo")
    if labels.min() < 0 or (target is not None and wanted.min() < 0):
        raise InputError("class indices run from 0 up")
    targets = np.broadcast_to(wanted, len(checked))

    def attack(rows: np.ndarray, levels: np.ndarray, confidence: float) -> Found:
        return adam(
            classifier,
            [canvases[row] for row in rows],
            labels[rows],
            targets[rows],
            levels,
            confidence=confidence,
            steps=settings.steps,
            on_step=on_step,
        )

    everyone, confidence = np.arange(len(canvases)), settings.confidence_for(target)
    if settings.smallest:
        deltas, levels = _smallest(attack, len(canvases), settings.levels, confidence)
    else:
        levels = np.full(len(canvases), settings.levels)
        deltas = attack(everyone, levels, confidence).images

    # The verdict is the unmodified model's, on the file as any reader would decode it.
    painted = (canvas.paint(delta) for canvas, delta in zip(canvases, deltas, strict=True))
    files = [
        encode(Photo(pixels, photo.profile), settings.suffix, settings.jpeg_quality)
        for pixels, photo in zip(painted, checked, strict=True)
    ]
    images = [read_photo(file).pixels for file in files]
    if settings.suffix in JPEG_SUFFIXES:  # the round trip has just happened
        canvases = [replace(canvas, qualities=(None,)) for canvas in canvases]
    views = [canvas.named_views(image) for canvas, image in zip(canvases, images, strict=True)]
    after = iter(_verdicts(classifier, [view for named in views for view in named.values()]))
    return [
        Adversary(
            original=canvas.base,
            image=images[row][..., : canvas.base.shape[2]],
            file=files[row],
            before=before[row],
            verdicts={name: next(after) for name in views[row]},
            source=int(labels[row]),
            target=None if target is None else int(targets[row]),
            levels=int(levels[row]),
            settings=settings,
        )
        for row, canvas in enumerate(canvases)
    ]


def _smallest(
    attack: Callable[[np.ndarray, np.ndarray, float], Found],
    count: int,
    ceiling: int,
    confidence: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Each photo's delta and budget: the least for the confidence or, failing that, the class."""
    deltas: dict[int, np.ndarray] = {}
    enough = np.full(count, ceiling + 1)
    for wanted in [confidence, 0] if 0 < confidence < 1 else [0]:  # no model is ever quite certain
        too_low = np.where(enough > ceiling, min(0, ceiling - 1), enough - 1)
        while len(rows := np.flatnonzero(enough - too_low > 1)):  # double, then bisect
            low, high = too_low[rows], enough[rows]
            levels = np.where(high > ceiling, np.clip(2 * low, low + 1, ceiling), (low + high) // 2)
            found = attack(rows, levels, wanted)
            keep = found.success | (levels == ceiling)
            deltas |= zip(rows[keep], found.images[keep], strict=True)
            enough[rows[found.success]] = levels[found.success]
            too_low[rows[~found.success]] = levels[~found.success]
    stacked = np.stack([deltas[row] for row in range(count)])
    return stacked, np.minimum(enough, ceiling) * stacked.any(axis=(1, 2, 3))


def _verdicts(classifier: Classifier, views: list[np.ndarray]) -> list[Verdict]:
    probabilities = classifier.probabilities(np.stack(views) / np.float32(255))
    return [Verdict(int(row.argmax()), float(row.max())) for row in probabilities]


def _checked(photo: np.ndarray | Photo) -> Photo:
    pixels, profile = photo if isinstance(photo, Photo) else (np.asarray(photo), None)
    pixels = pixels[..., None] if pixels.ndim == 2 else pixels
    if pixels.dtype != np.uint8 or pixels.shape[2:] not in ((1,), (3,)) or not pixels.size:
        raise InputError(
            "give a list of uint8 photos, each (height, width, 3) in RGB or (height, width); "
            f"one is {pixels.dtype} {pixels.shape}"
        )
    return Photo(np.ascontiguousarray(pixels), profile)
