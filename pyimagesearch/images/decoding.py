"""From an opened image file to the upright 8-bit RGB pixels that it stands for."""

import functools
import io
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from PIL import ExifTags, Image, ImageCms

from ..errors import InputError
from .arrays import white_level

Turn, Tag = Image.Transpose, ExifTags.Base
_UPRIGHT = {
    2: Turn.FLIP_LEFT_RIGHT, 3: Turn.ROTATE_180, 4: Turn.FLIP_TOP_BOTTOM, 5: Turn.TRANSPOSE,
    6: Turn.ROTATE_270, 7: Turn.TRANSVERSE, 8: Turn.ROTATE_90,
}  # fmt: skip
_SRGB = ImageCms.createProfile("sRGB")


def decoded(image: Image.Image, backdrops: Sequence[str | None]) -> tuple[np.ndarray, bytes | None]:
    """The pixels, and the colour profile that they need, if any.

    What is transparent goes on the first of the `backdrops` that does not leave a blank picture,
    as white would a white glyph. None stands for the colours that are stored under it.
    """
    profile = image.info.get("icc_profile") or b""
    space = profile[16:20]  # the header field that names the profile's colour space
    image = _upright(_in_8_bits(image))
    if image.mode == "CMYK" and space == b"CMYK":
        converted = ImageCms.profileToProfile(image, io.BytesIO(profile), _SRGB, outputMode="RGB")
        image = converted or image
    elif image.has_transparency_data:
        image = _flattened(image.convert("RGBA"), backdrops)
    pixels = np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    return pixels, profile if space == b"RGB " and _is_needed(profile) else None


def _in_8_bits(image: Image.Image) -> Image.Image:
    tags = getattr(image, "tag_v2", {})  # a TIFF's
    if 2 in tags.get(Tag.SampleFormat, ()) and max(tags.get(Tag.BitsPerSample, [1])) < 32:
        raise InputError("its pixels are signed, so black and white are unclear; save it in 8 bits")
    if image.mode[0] in "IF":  # Pillow's own conversion clips these at 255
        values = np.asarray(image)
        levels = np.rint(values * np.float32(255 / white_level(values))).astype(np.uint8)
        white_is_zero = tags.get(Tag.PhotometricInterpretation) == 0
        scaled = Image.fromarray(255 - levels if white_is_zero else levels)
        if "transparency" in image.info:  # the one value that is clear
            scaled.putalpha(Image.fromarray(values != image.info["transparency"]))
        scaled.info = {key: image.info[key] for key in ("exif", "xmp") if key in image.info}
        return scaled
    if any(
        f";16{order}" in str(tile.args) for tile in getattr(image, "tile", ()) for order in "BLN"
    ):
        high_bytes = np.asarray(image.convert("RGB"))  # all that Pillow keeps of 16-bit colour
        if high_bytes.max() < 64:
            raise InputError("it fills only a part of its 16 bits; scale it so that white is 65535")
    return image


def _upright(image: Image.Image) -> Image.Image:
    """Not by `ImageOps.exif_transpose`, which writes all the tags again and fails on odd ones."""
    image.load()  # which turns a TIFF, and removes its tag
    turn = None
    with suppress(Exception):  # viewers, too, show a photo with damaged tags as it is stored
        turn = _UPRIGHT.get(image.getexif().get(Tag.Orientation, 1))
    return image if turn is None else image.transpose(turn)


def _flattened(image: Image.Image, backdrops: Sequence[str | None]) -> Image.Image:
    tried = []
    for colour in backdrops:
        flat = (
            Image.alpha_composite(Image.new("RGBA", image.size, colour), image) if colour else image
        )
        tried.append(flat.convert("RGB"))
        if np.ptp(tried[-1].getextrema(), axis=1).any():
            return tried[-1]
    return tried[0]


@functools.lru_cache(maxsize=16)
def _is_needed(profile: bytes) -> bool:
    """False for sRGB, which every viewer assumes, and for a profile that is damaged."""
    grid = np.mgrid[0:256:51, 0:256:51, 0:256:51].reshape(3, 1, -1).T.astype(np.uint8)
    try:
        opened = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        shown = ImageCms.profileToProfile(Image.fromarray(grid), opened, _SRGB)
        named_srgb = "srgb" in ImageCms.getProfileDescription(opened).lower()
    except OSError, ImageCms.PyCMSError:
        return False
    return not named_srgb or np.abs(np.asarray(shown, int) - grid).max() > 3
