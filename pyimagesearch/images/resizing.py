"""Bringing a photo to a model's size: stretched, or with its proportions kept and cropped."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
from PIL import Image

from ..errors import InputError
from ..speed.imports import tf

Size = tuple[int, int]  # width, height
_SMALLEST_CROP = 0.1
_LONGEST = 8  # times the crop. The ends of a longer strip are cut off before it is resized.


def _with_pillow(method: Image.Resampling, pixels: np.ndarray, size: Size) -> np.ndarray:
    return np.asarray(Image.fromarray(pixels).resize(size, method))


def _with_tensorflow(pixels: np.ndarray, size: Size) -> np.ndarray:
    """It gives floats, which a model then gets unrounded."""
    resized = tf.image.resize(np.atleast_3d(pixels), size[::-1]).numpy()
    return resized.reshape(*size[::-1], *pixels.shape[2:])


RESIZERS: dict[str, Callable[[np.ndarray, Size], np.ndarray]] = {
    "OpenCV linear": cv2.resize,
    "OpenCV area": partial(cv2.resize, interpolation=cv2.INTER_AREA),
    "Pillow bilinear": partial(_with_pillow, Image.Resampling.BILINEAR),
    "Pillow bicubic": partial(_with_pillow, Image.Resampling.BICUBIC),
    "Pillow Lanczos": partial(_with_pillow, Image.Resampling.LANCZOS),
    "OpenCV nearest": partial(cv2.resize, interpolation=cv2.INTER_NEAREST),
    "Pillow nearest": partial(_with_pillow, Image.Resampling.NEAREST),  # as Keras's `load_img`
    "tf.image.resize": _with_tensorflow,
}


def usual_resizer(crop: float | None) -> str:
    """The tutorial's for stretching, and torchvision's for cropping."""
    return "Pillow bilinear" if crop else "OpenCV linear"


def check_crop(crop: float | None) -> float | None:
    if crop is not None and not _SMALLEST_CROP <= crop <= 1:
        raise InputError(
            f"--crop is the share of the shorter side to keep, from {_SMALLEST_CROP} to 1, "
            f"not {crop:g}; for a resize to 256 and a crop of 224, write 224/256"
        )
    return crop


def fit(
    pixels: np.ndarray,
    shape: tuple[int, ...],
    resizer: str | None = None,
    crop: float | None = None,
) -> np.ndarray:
    """8-bit pixels, grey or RGB, resized and converted to (height, width, 1 or 3).

    With a `crop` they keep their proportions, and that central part is taken: 0.875 is
    torchvision's `Resize(256)` and `CenterCrop(224)`.
    """
    height, width, channels = shape
    size = (height, width)
    if crop:
        pixels = pixels[_centred(pixels.shape, _LONGEST * _seen_size(pixels.shape, shape, 1))]
        frame = np.array(before_crop(shape, crop)[:2])
        size = (np.array(pixels.shape[:2]) * max(frame / pixels.shape[:2]) + 1e-6).astype(int)
    flat = pixels[..., 0] if pixels.shape[2] == 1 else pixels
    resized = RESIZERS[resizer or usual_resizer(crop)](flat, (int(size[1]), int(size[0])))
    resized = np.ascontiguousarray(resized[_centred(resized.shape, shape)])
    if resized.ndim == 3 and channels == 1:
        resized = cv2.cvtColor(resized, cv2.COLOR_RGB2GRAY)
    return resized if resized.ndim == 3 else np.repeat(resized[..., None], channels, axis=2)


def before_crop(shape: tuple[int, ...], crop: float | None) -> tuple[int, ...]:
    """The smallest image that has `shape` as its central part, without being resized."""
    return (*(int(side / (crop or 1) + 1e-6) for side in shape[:2]), shape[2])


def seen_part(
    photo: tuple[int, ...], shape: tuple[int, ...], crop: float | None
) -> tuple[slice, ...]:
    """The rows and columns of a photo of this size that `fit` keeps."""
    return _centred(photo, _seen_size(photo, shape, crop) if crop else photo)


def _seen_size(photo: tuple[int, ...], shape: tuple[int, ...], crop: float) -> np.ndarray:
    scale = min(np.divide(photo[:2], before_crop(shape, crop)[:2]))
    return np.maximum(np.rint(np.multiply(shape[:2], scale)), 1).astype(int)


def _centred(whole: tuple[int, ...], part: tuple[int, ...] | np.ndarray) -> tuple[slice, ...]:
    starts = (max(round((whole[axis] - part[axis]) / 2), 0) for axis in (0, 1))
    return tuple(slice(start, start + part[axis]) for axis, start in enumerate(starts))
