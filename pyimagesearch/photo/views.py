"""A photo under attack: how a delta is painted on it, and the ways a model may come to see it.

Views are made by the real codec and resizers, and the gradient passes straight through them:
Athalye et al., "Synthesizing Robust Adversarial Examples" (2018), https://arxiv.org/abs/1707.07397.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from ..adversary import Settings, Views
from ..classifier import Classifier
from ..errors import InputError
from ..images import (
    JPEG_QUALITY,
    JPEG_SUFFIXES,
    RESIZERS,
    Photo,
    check_encodable,
    encode,
    fit,
    read_photo,
)
from ..images.resizing import before_crop, seen_part, usual_resizer

_JPEG_BLUR = 0.7  # pixels: finer detail does not get through the codec


@dataclass(frozen=True)
class Canvas:
    base: np.ndarray  # uint8 (height, width, channels), at the size of the output
    profile: bytes | None  # of its colours
    shape: tuple[int, ...]  # of the model's input, and of the delta
    mask: np.ndarray | None  # bool, the base's (height, width): what may change
    resizers: tuple[str, ...]
    qualities: tuple[int | None, ...]  # the JPEG round trips to survive; None is none
    suffix: str  # of the file
    crop: float | None  # the central part that the model sees

    @property
    def size(self) -> int:
        return self.base.size

    @cached_property
    def fitted(self) -> np.ndarray:
        return fit(self.base, self.shape, crop=self.crop)

    @cached_property
    def seen(self) -> tuple[slice, ...]:
        """The part of the base that the model sees, and that the delta covers."""
        return seen_part(self.base.shape, self.shape, self.crop)

    def paint(self, delta: np.ndarray) -> np.ndarray:
        """The base plus a delta in levels, rounded, stretched to fit, and kept inside 0-255."""
        height, width, channels = (part := self.base[self.seen]).shape
        whole = np.broadcast_to(np.rint(delta).astype(np.int16), (*delta.shape[:2], channels))
        change = cv2.resize(whole, (width, height))  # interpolation cannot overshoot the budget
        painted = cv2.add(part, change, dtype=cv2.CV_8U).reshape(part.shape)
        if part.shape != self.base.shape:
            painted, middle = self.base.copy(), painted
            painted[self.seen] = middle
        return painted if self.mask is None else np.where(self.mask[..., None], painted, self.base)

    def encode(self, delta: np.ndarray) -> bytes:
        return encode(Photo(self.paint(delta), self.profile), self.suffix, self.qualities[0])

    def views(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        """All that the model may be shown of these pixels, by name."""
        views = {}
        for quality in self.qualities:
            seen = read_photo(encode(Photo(pixels), ".jpg", quality)).pixels if quality else pixels
            for resizer in self.resizers:
                steps = [f"JPEG {quality}"] * bool(quality) + [resizer] * (len(self.resizers) > 1)
                views[", ".join(steps) or "as saved"] = fit(seen, self.shape, resizer, self.crop)
        return views

    def views_of_file(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        """A JPEG file has had its round trip."""
        is_jpeg = self.suffix in JPEG_SUFFIXES
        return (replace(self, qualities=(None,)) if is_jpeg else self).views(pixels)

    def pull_back(self, gradients: np.ndarray) -> np.ndarray:
        """The views' gradients as one for the delta, less the detail that would not get through."""
        gradient = gradients.mean(axis=0)
        size, part = gradient.shape[1::-1], self.base[self.seen]
        if any(self.qualities) and part.shape[:2] == self.shape[:2]:
            gradient = cv2.GaussianBlur(gradient, (0, 0), _JPEG_BLUR)
        coarse = tuple(np.minimum(size, part.shape[1::-1]).tolist())
        if coarse != size:  # a photo smaller than the model's input
            gradient = cv2.resize(cv2.resize(gradient, coarse, interpolation=cv2.INTER_AREA), size)
        return gradient.reshape(self.shape)


class CanvasViews(Views):
    """A batch of canvases, as the attack's loop asks for them."""

    def __init__(self, canvases: list[Canvas]) -> None:
        super().__init__(np.stack([canvas.fitted for canvas in canvases]))
        self.canvases = canvases
        self.count = len(canvases[0].qualities) * len(canvases[0].resizers)

    def render(self, delta: np.ndarray, rows: np.ndarray) -> np.ndarray:
        named = (self.canvases[row].views(self.canvases[row].paint(delta[row])) for row in rows)
        return np.stack([view for views in named for view in views.values()])

    def pull_back(self, gradient: np.ndarray, rows: np.ndarray) -> np.ndarray:
        pairs = zip(rows, np.split(gradient, len(rows)), strict=True)
        return super().pull_back(np.stack([self.canvases[r].pull_back(g) for r, g in pairs]), rows)

    def rounded(self, delta: np.ndarray) -> np.ndarray:
        return np.rint(delta)  # the range is kept when it is painted, at the photo's own size


def canvas_for(
    photo: np.ndarray | Photo | Canvas, classifier: Classifier, settings: Settings
) -> Canvas:
    """Set a photo up for this model, unless that is done."""
    if isinstance(photo, Canvas):
        return photo
    pixels, profile = photo if isinstance(photo, Photo) else (np.asarray(photo), None)
    pixels = np.ascontiguousarray(pixels[..., None] if pixels.ndim == 2 else pixels)
    if pixels.dtype != np.uint8 or pixels.shape[2:] not in ((1,), (3,)) or not pixels.size:
        raise InputError(
            "give a list of uint8 photos, each (height, width, 3) in RGB or (height, width); "
            f"one is {pixels.dtype} {pixels.shape}"
        )
    shape, crop, first = classifier.photo_shape, classifier.crop, usual_resizer(classifier.crop)
    resizers, quality = tuple(dict.fromkeys([first, *RESIZERS])), settings.jpeg_quality
    if settings.keep_size:
        base = pixels if pixels.shape[2] >= shape[2] else pixels.repeat(3, 2)
    else:  # with the margin that a crop will take off again
        base, resizers = fit(pixels, before_crop(shape, crop), crop=crop and 1), resizers[:1]
    if (mask := settings.mask) is not None:
        marked = np.atleast_3d(mask).max(axis=2) > 0
        mask = _fitted_mask(marked, pixels.shape[:2], base.shape[:2], crop and 1)

    qualities: tuple[int | None, ...] = (None, quality) if quality else (None,)
    if settings.suffix in JPEG_SUFFIXES:
        qualities = (quality or JPEG_QUALITY,)
    for suffix in [settings.suffix] + [".jpg"] * bool(quality):
        check_encodable(Photo(base, profile), suffix)
    return Canvas(base, profile, shape, mask, resizers, qualities, settings.suffix, crop)


def _fitted_mask(
    mask: np.ndarray, photo: tuple[int, ...], output: tuple[int, ...], crop: float | None
) -> np.ndarray:
    """Marks the output's pixels that lie wholly inside the marked area."""
    height, width = mask.shape
    if mask.shape != output and abs(height / width * photo[1] / photo[0] - 1) > 0.01:
        raise InputError(
            f"the mask is {width}x{height} and the photo {photo[1]}x{photo[0]}; "
            "give the mask the photo's proportions"
        )
    cover = fit(mask[..., None] * np.uint8(255), (*output, 1), "OpenCV area", crop)[..., 0]
    if cover.max() < 255:
        raise InputError(f"at {output[1]}x{output[0]} the mask marks no whole pixel; mark more")
    return cover == 255
