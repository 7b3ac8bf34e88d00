"""A photo under attack: how a delta is painted on it, and the ways a model may come to see it."""

from dataclasses import dataclass

import cv2
import numpy as np

from ..adversary import Settings
from ..errors import InputError
from ..images import RESIZERS, Photo, check_encodable, encode, fit, read_photo


@dataclass(frozen=True)
class Canvas:
    base: np.ndarray  # uint8 (height, width, channels), at the size of the output
    shape: tuple[int, ...]  # of the model's input, and of the delta
    mask: np.ndarray | None = None  # bool, the base's (height, width): what may change
    resizers: tuple[str, ...] = ("OpenCV linear",)
    qualities: tuple[int | None, ...] = (None,)  # the JPEG round trips to survive; None is none

    def paint(self, delta: np.ndarray) -> np.ndarray:
        """The base plus a delta in levels, rounded, stretched to fit, and kept inside 0-255."""
        height, width, channels = self.base.shape
        whole = np.broadcast_to(np.rint(delta).astype(np.int16), (*delta.shape[:2], channels))
        change = cv2.resize(whole, (width, height))  # interpolation cannot overshoot the budget
        painted = cv2.add(self.base, change, dtype=cv2.CV_8U).reshape(self.base.shape)
        return painted if self.mask is None else np.where(self.mask[..., None], painted, self.base)

    def views(self, delta: np.ndarray) -> np.ndarray:
        """(views, *shape): all that the model may be shown of the painted photo."""
        return np.stack(list(self.named_views(self.paint(delta)).values()))

    def named_views(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        views = {}
        for quality in self.qualities:
            seen = read_photo(encode(Photo(pixels), ".jpg", quality)).pixels if quality else pixels
            for resizer in self.resizers:
                steps = [f"JPEG {quality}"] * bool(quality) + [resizer] * (len(self.resizers) > 1)
                views[", ".join(steps) or "as saved"] = fit(seen, self.shape, resizer)
        return views

    def pull_back(self, gradients: np.ndarray) -> np.ndarray:
        """The views' gradients as one for the delta, less the detail that would not get through."""
        gradient = gradients.mean(axis=0)
        size = gradient.shape[1::-1]
        if any(self.qualities) and self.base.shape[:2] == self.shape[:2]:
            gradient = cv2.GaussianBlur(gradient, (0, 0), 0.7)
        coarse = tuple(np.minimum(size, self.base.shape[1::-1]).tolist())
        if coarse != size:  # a photo smaller than the model's input
            gradient = cv2.resize(cv2.resize(gradient, coarse, interpolation=cv2.INTER_AREA), size)
        return gradient.reshape(self.shape)


def canvas_for(photo: Photo, shape: tuple[int, ...], settings: Settings) -> Canvas:
    """Set a photo up for a model whose input has this `shape`."""
    pixels = photo.pixels
    base, resizers, mask = fit(pixels, shape), Canvas.resizers, settings.mask
    if settings.keep_size:
        base, resizers = (
            pixels if pixels.shape[2] >= shape[2] else pixels.repeat(3, 2),
            tuple(RESIZERS),
        )
    if mask is not None:
        mask = _fitted_mask(np.atleast_3d(mask).max(axis=2) > 0, pixels.shape[:2], base.shape[:2])
    for suffix in {settings.suffix, ".jpg" if any(settings.qualities) else ".png"}:
        check_encodable(Photo(base, photo.profile), suffix)
    return Canvas(base, shape, mask, resizers, settings.qualities)


def _fitted_mask(mask: np.ndarray, photo: tuple[int, ...], output: tuple[int, ...]) -> np.ndarray:
    """Marks the output's pixels that lie wholly inside the marked area."""
    height, width = mask.shape
    if mask.shape != output and abs(height / width * photo[1] / photo[0] - 1) > 0.01:
        raise InputError(
            f"the mask is {width}x{height} and the photo {photo[1]}x{photo[0]}; "
            "give the mask the photo's proportions"
        )
    cover = cv2.resize(mask * np.uint8(255), output[::-1], interpolation=cv2.INTER_AREA)
    if cover.max() < 255:
        raise InputError(f"at {output[1]}x{output[0]} the mask marks no whole pixel; mark more")
    return cover == 255
