"""Arrays of pixels as people store them: which axis is which, and which value is white."""

from collections.abc import Callable

import numpy as np

from ..errors import InputError
from .pipeline import Pipeline

_SMOOTHER = 1.25  # how much smoother one reading of flat colour rows must be than the other
_SLACK, _FILLED = 0.01, 0.75  # of a declared range: how far values may pass it, and must span it
_SHORT_SCALES = (63, 64, 100, 127)  # the top values of 6 bits, percentages and 7 bits


def square_shape(values: int) -> tuple[int, int, int] | None:
    """The square grey or colour image that a flat vector of this length would hold."""
    for channels in (1, 3):
        side = round((values / channels) ** 0.5)
        if values and side * side * channels == values:
            return (side, side, channels)
    return None


def is_channels_first(shape: tuple[int | None, ...]) -> bool:
    return len(shape) == 3 and shape[0] in (1, 3) and shape[2] not in (1, 3)


def with_channels_last(shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
    return (*shape[1:], shape[0]) if is_channels_first(shape) else shape


def channels_last(images: np.ndarray, rows_as_stored: bool = False) -> tuple[np.ndarray, str]:
    """A view of shape (n, height, width, 1 or 3), and in words how the array was laid out.

    `rows_as_stored` is for a model that takes flat rows itself, and so needs their order kept.
    """
    if images.dtype.kind not in "biuf" or not images.size:
        raise InputError("the images must be a non-empty array of numbers")
    if images.ndim == 2 and (shape := square_shape(images.shape[1])):
        by_pixel = images.reshape(-1, *shape)
        if shape[2] == 1 or rows_as_stored:
            return by_pixel, "flat rows"
        return _smoother(by_pixel, images.reshape(-1, *shape[::-1]).transpose(0, 2, 3, 1))
    if images.ndim == 3 and not (3 in images.shape[1:] and max(images.shape[1:]) > 3):
        return images[..., None], "arrays"
    if is_channels_first(images.shape[1:]):
        return images.transpose(0, 2, 3, 1), "arrays with channels first"
    if images.ndim == 4 and images.shape[3] in (1, 3):
        return images, "arrays"
    raise InputError(
        f"images of shape {images.shape} are unclear; "
        "store them as (n, height, width, 1 or 3 channels)"
    )


def _smoother(by_pixel: np.ndarray, by_plane: np.ndarray) -> tuple[np.ndarray, str]:
    """Neighbours in a picture are alike, and a wrong reading tears them apart."""

    def roughness(images: np.ndarray) -> float:
        sample = images[:: -(-len(images) // 200)].astype(np.float32)
        return sum(float(np.abs(np.diff(sample, axis=axis)).sum()) for axis in (1, 2))

    if _SMOOTHER * roughness(by_pixel) < roughness(by_plane):
        return by_pixel, "flat rows, pixel after pixel"
    if _SMOOTHER * roughness(by_plane) < roughness(by_pixel):
        return by_plane, "flat rows, one colour plane after another"
    side = by_pixel.shape[1]
    raise InputError(
        "these flat rows could hold pixel after pixel, or one colour plane after another; "
        f"reshape them to (-1, {side}, {side}, 3) for the first, or (-1, 3, {side}, {side})"
    )


def to_pixels(
    images: np.ndarray, pipeline: Pipeline | None
) -> tuple[Callable[[np.ndarray], np.ndarray], str]:
    """What turns float32 rows of `images` into 0-1, and in words how they are stored.

    Signed values are read only if they fill the range that the model's `pipeline` gives.
    """
    if pipeline and not callable(pipeline.preprocess) and images.min() < 0:
        ends = pipeline.undo(np.array([f(images, axis=(0, 1, 2)) for f in (np.min, np.max)]))
        if ends.min() > -_SLACK and ends.max() < 1 + _SLACK and np.ptp(ends) > _FILLED:
            return pipeline.undo, f"as {pipeline.flags()} gives them"
    white = np.float32(white_level(images))
    return lambda x: x / white, f"in 0-{white:.0f}"


def white_level(images: np.ndarray) -> int:
    """1, 255 or 65535. The brightest pixel has to show which, since eps is a share of it."""
    low, high = float(images.min()), float(images.max())
    is_float = images.dtype.kind == "f"
    if not low >= 0:  # NaN too
        raise InputError(
            f"pixels run from {low:g} to {high:g}; "
            "store or clip them in 0-1 or 0-255, or declare the pipeline that gave these values"
        )
    if high == 0 or 1.01 / 255 < high <= 1:
        return 1
    dim_bytes = images.dtype == np.uint8 and high > 32 and high not in _SHORT_SCALES
    if dim_bytes or 127 < high <= 255:
        return 255
    if 2**14 <= high < 2**16 and not is_float:
        return 65535
    raise InputError(
        f"pixels run from {low:g} to {high:g}, so it is unclear which value is white; "
        "scale them so that white is 255, or 1 as floats"
    )
