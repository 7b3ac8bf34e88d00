"""A photo under attack: how a delta is painted on it, and the ways a model may come to see it.

Views are made by the real codec and resizers, and the gradient passes straight through them:
Athalye et al., "Synthesizing Robust Adversarial Examples" (2018), https://arxiv.org/abs/1707.07397.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from ..adversary import Settings
from ..attacks.views import Rendered, Views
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
)
from ..images.resizing import before_crop, seen_part, usual_resizer

_JPEG_BLUR = 0.7  # pixels: finer detail does not get through the codec
WHOLE = np.array([[0.0, 0.0], [1.0, 1.0]])


class View(NamedTuple):
    """A file after some handling."""

    pixels: np.ndarray
    box: np.ndarray = WHOLE  # what it shows: (top, left) and (height, width), as shares of the file

    def cropped(self, part: tuple[slice, ...]) -> View:
        start, size = (
            np.array([(s.start, s.stop - s.start) for s in part]).T / self.pixels.shape[:2]
        )
        corner, sides = self.box
        return View(self.pixels[part], np.array([corner + start * sides, size * sides]))

    def as_jpeg(self, quality: int) -> View:
        file = np.frombuffer(encode(Photo(self.pixels), ".jpg", quality), np.uint8)
        pixels = np.asarray(cv2.imdecode(file, cv2.IMREAD_COLOR_RGB))
        return self._replace(pixels=pixels[..., : self.pixels.shape[2]])

    def fitted(self, shape: tuple[int, ...], crop: float | None, resizer: str | None) -> View:
        box = self.cropped(seen_part(self.pixels.shape, shape, crop)).box
        return View(fit(self.pixels, shape, resizer, crop), box)


@dataclass(frozen=True)
class Canvas:
    base: np.ndarray  # uint8 (height, width, channels), at the size of the output
    profile: bytes | None  # of its colours
    shape: tuple[int, ...]  # of the delta, and of the largest model's input
    mask: np.ndarray | None  # bool, the base's (height, width): what may change
    keeps_size: bool  # so it may meet any resizer
    qualities: tuple[int | None, ...]  # the JPEG round trips to survive; None is none
    suffix: str  # of the file
    crop: float | None  # the central part that this model sees
    originals: list[np.ndarray]  # the photo as each model sees it, resized only once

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

    def resizers(self, model: Classifier) -> list[str]:
        usual = usual_resizer(model.crop)
        return [*dict.fromkeys([usual, *RESIZERS])] if self.keeps_size else [usual]

    def views(self, pixels: np.ndarray, model: Classifier) -> dict[str, View]:
        """All that the model may be shown of these pixels, by name."""
        views, shape = {}, model.photo_shape
        for quality in self.qualities:
            seen = View(pixels).as_jpeg(quality) if quality else View(pixels)
            for resizer in self.resizers(model):
                steps = [f"JPEG {quality}"] * bool(quality) + [resizer] * self.keeps_size
                views[", ".join(steps) or "as saved"] = seen.fitted(shape, model.crop, resizer)
        return views

    def views_of_file(self, pixels: np.ndarray, model: Classifier) -> dict[str, View]:
        """A JPEG file has had its round trip."""
        is_jpeg = self.suffix in JPEG_SUFFIXES
        return (replace(self, qualities=(None,)) if is_jpeg else self).views(pixels, model)

    def pull_back(self, gradients: np.ndarray, views: list[View], blurred: bool) -> np.ndarray:
        """The views' gradients as one for the delta, less the detail that would not get through."""
        gradient = np.mean([*map(self._in_place, gradients, views, strict=True)], axis=0)
        size, part = gradient.shape[1::-1], self.base[self.seen]
        if blurred or (any(self.qualities) and part.shape[:2] == self.shape[:2]):
            gradient = cv2.GaussianBlur(gradient, (0, 0), _JPEG_BLUR)
        coarse = tuple(np.minimum(size, part.shape[1::-1]).tolist())
        if coarse != size:  # a photo smaller than the model's input
            gradient = cv2.resize(cv2.resize(gradient, coarse, interpolation=cv2.INTER_AREA), size)
        return gradient.reshape(self.shape)

    def _in_place(self, gradient: np.ndarray, view: View) -> np.ndarray:
        """One view's gradient, moved to where its pixels lie in the delta."""
        own = View(self.base).cropped(self.seen).box
        if gradient.shape == self.shape and np.array_equal(view.box, own):
            return gradient
        pitch = view.box[1] / gradient.shape[:2]  # of the view's pixels
        scale = own[1] / self.shape[:2] / pitch
        shift = (own[0] - view.box[0]) / pitch + (scale - 1) / 2
        to_view = np.array([[scale[1], 0, shift[1]], [0, scale[0], shift[0]]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        moved = np.atleast_3d(cv2.warpAffine(gradient, to_view, self.shape[1::-1], flags=flags))
        moved = moved if self.shape[2] == 3 else moved.sum(axis=2, keepdims=True)
        return np.broadcast_to(moved * np.float32(scale.prod()), self.shape)


class CanvasViews(Views):
    """A batch of canvases, as the attack's loop asks for them: every view, at every step."""

    blurred = False

    def __init__(self, canvases: list[Canvas]) -> None:
        super().__init__(np.stack([canvas.fitted for canvas in canvases]))
        self.canvases = canvases

    def of(self, canvas: Canvas, pixels: np.ndarray, model: Classifier) -> list[View]:
        return [*canvas.views(pixels, model).values()]

    def render(self, model: Classifier, delta: np.ndarray, rows: np.ndarray) -> Rendered:
        canvases = [self.canvases[row] for row in rows]
        shown = [self.of(c, c.paint(d), model) for c, d in zip(canvases, delta[rows], strict=True)]

        def pull_back(gradient: np.ndarray) -> np.ndarray:
            parts = zip(canvases, np.split(gradient, len(rows)), shown, strict=True)
            return self.spread(
                rows, np.stack([c.pull_back(g, v, self.blurred) for c, g, v in parts])
            )

        return np.stack([view.pixels for views in shown for view in views]), pull_back

    def rounded(self, delta: np.ndarray) -> np.ndarray:
        return np.rint(delta)  # the range is kept when it is painted, at the photo's own size


def canvas_for(
    photo: np.ndarray | Photo, models: Sequence[Classifier], settings: Settings
) -> Canvas:
    """Set a photo up for these models."""
    pixels, profile = photo if isinstance(photo, Photo) else (np.asarray(photo), None)
    pixels = np.ascontiguousarray(pixels[..., None] if pixels.ndim == 2 else pixels)
    if pixels.dtype != np.uint8 or pixels.shape[2:] not in ((1,), (3,)) or not pixels.size:
        raise InputError(
            "give a list of uint8 photos, each (height, width, 3) in RGB or (height, width); "
            f"one is {pixels.dtype} {pixels.shape}"
        )
    largest = max(models, key=lambda model: np.prod(model.photo_shape[:2]))
    shape = (*largest.photo_shape[:2], max(model.photo_shape[2] for model in models))
    crop, quality = largest.crop, settings.jpeg_quality
    if settings.keep_size:
        base = pixels if pixels.shape[2] >= shape[2] else pixels.repeat(3, 2)
    else:  # with the margin that a crop will take off again
        base = fit(pixels, before_crop(shape, crop), crop=crop and 1)
    if (mask := settings.mask) is not None:
        marked = np.atleast_3d(mask).max(axis=2) > 0
        mask = _fitted_mask(marked, pixels.shape[:2], base.shape[:2], crop and 1)

    qualities: tuple[int | None, ...] = (None, quality) if quality else (None,)
    if settings.suffix in JPEG_SUFFIXES:
        qualities = (quality or JPEG_QUALITY,)
    for suffix in [settings.suffix] + [".jpg"] * bool(quality or settings.sturdy):
        check_encodable(Photo(base, profile), suffix)
    originals = [fit(pixels, model.photo_shape, crop=model.crop) for model in models]
    return Canvas(
        base, profile, shape, mask, settings.keep_size, qualities, settings.suffix, crop, originals
    )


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
