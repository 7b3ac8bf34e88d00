"""Image files and pixels: reading what a person would see, resizing and encoding."""

import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, UnidentifiedImageError

from ..errors import InputError, first_line
from ..files import PathLike
from .decoding import decoded
from .resizing import RESIZERS, check_crop, fit

__all__ = ["RESIZERS", "Photo", "check_crop", "encode", "fit", "preprocess_image", "read_photo"]

MAX_PIXELS, MAX_SIDE = 100_000_000, 1_000_000
JPEG_QUALITY = 95  # where none is asked for
JPEG_SUFFIXES = (".jpg", ".jpeg")
OUTPUT_SUFFIXES = (".png", ".webp", ".bmp", ".tif", ".tiff", *JPEG_SUFFIXES)
# In a folder, these mark images. HEIC is among them so that it is reported, not passed over.
_INPUT_SUFFIXES = (*OUTPUT_SUFFIXES, ".jfif", ".gif", ".avif", ".ppm", ".pgm", ".heic", ".heif")
# Pillow knows more, but hands some of them, such as EPS, to other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF", "PPM")
_LONGEST_SIDES = {".jpg": 65_500, ".jpeg": 65_500, ".webp": 16_383}
_reading = threading.Lock()  # since the filters for warnings belong to the whole process


class Photo(NamedTuple):
    pixels: np.ndarray  # uint8 (height, width, 3), RGB
    profile: bytes | None = None  # the ICC profile that gives them their colours, unless sRGB


def read_photo(source: PathLike | bytes, *, on_white: bool = True) -> Photo:
    """A file's first frame: upright, in 8-bit RGB, with anything transparent on white.

    Without `on_white`, transparency is dropped and the colours under it show, as in Keras.
    """
    with _opened(source) as image:
        return Photo(*decoded(image, ("white" if on_white else None, "white", "black")))


def read_mask(path: PathLike) -> np.ndarray:
    """(height, width) booleans: True where the picture is bright, False where dark or clear."""
    with _opened(path) as image:
        brightness = decoded(image, ("black",))[0].max(axis=2)
    if not brightness.any():
        raise InputError(f"the mask {path} marks nothing; paint in white what may change")
    return brightness > brightness.max() // 2


def stored_shape(path: PathLike) -> tuple[int, int, int]:
    """(height, width, 1 or 3) from the file's header."""
    with _opened(path) as image:
        return image.height, image.width, 1 if Image.getmodebase(image.mode) == "L" else 3


def is_image_name(name: str) -> bool:
    return name.lower().endswith(_INPUT_SUFFIXES) and not name.startswith(".")


def _is_image_file(path: Path) -> bool:
    """A broken link counts, so that it is reported. A pipe does not: reading it would wait."""
    return is_image_name(path.name) and (path.is_file() or not path.exists())


def image_files(paths: list[Path]) -> list[Path]:
    """The files named, with each folder replaced by the images directly inside it."""
    files = []
    for path in paths:
        found = sorted(filter(_is_image_file, path.iterdir())) if path.is_dir() else [path]
        if not found:
            raise InputError(f"there are no images in {path}; name the folder that holds them")
        files += found
    return list(dict.fromkeys(files))


def preprocess_image(image: np.ndarray) -> np.ndarray:
    """The tutorials' first step: `cv2.imread`'s BGR array as a batch of one 224x224 RGB image."""
    if image is None:
        raise InputError("the image is None, which is how cv2.imread reports an unreadable file")
    return fit(cv2.cvtColor(image, cv2.COLOR_BGR2RGB), (224, 224, 3))[None]


def encode(photo: Photo, suffix: str, jpeg_quality: int | None = None) -> bytes:
    """A file's contents. It holds the pixels and their colour profile, and nothing else."""
    check_encodable(photo, suffix)
    pixels, profile = photo
    options = (
        [cv2.IMWRITE_JPEG_QUALITY, jpeg_quality or JPEG_QUALITY] if suffix in JPEG_SUFFIXES else []
    )
    colour = pixels.shape[2] == 3
    profiles = [np.frombuffer(profile, np.uint8)] if profile and colour else []
    written, data = cv2.imencodeWithMetadata(  # its WebP is lossless unless given a quality
        suffix,
        cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if colour else pixels,
        [cv2.IMAGE_METADATA_ICCP] * len(profiles),
        profiles,
        options,
    )
    if not written:
        raise InputError(f"a {suffix} file cannot hold this image; use .png")
    return data.tobytes()


def check_encodable(photo: Photo, suffix: str) -> None:
    if suffix not in OUTPUT_SUFFIXES:
        raise InputError(f"the suffix must be one of {', '.join(OUTPUT_SUFFIXES)}")
    longest = _LONGEST_SIDES.get(suffix, MAX_SIDE)
    if max(photo.pixels.shape[:2]) > longest:
        raise InputError(f"a {suffix} file holds at most {longest:,} pixels a side; use .png")
    if photo.profile and suffix in (".bmp", ".tif", ".tiff"):
        raise InputError(f"a {suffix} file would lose this photo's colour profile; use .png")


@contextmanager
def _opened(source: PathLike | bytes) -> Iterator[Image.Image]:
    name = "the image" if isinstance(source, bytes) else source
    try:
        with (
            _reading,
            warnings.catch_warnings(action="ignore"),  # Pillow's own pixel limit, and odd EXIF
            Image.open(
                io.BytesIO(source) if isinstance(source, bytes) else source, "r", _FORMATS
            ) as image,
        ):
            if image.width * image.height > MAX_PIXELS or max(image.size) > MAX_SIDE:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError:
        limits = f"{MAX_PIXELS // 10**6} megapixels, or {MAX_SIDE:,} pixels a side"
        raise InputError(f"{name} has over {limits}; scale it down") from None
    except FileNotFoundError:
        raise InputError(f"there is no file {name}; check the name") from None
    except UnidentifiedImageError:
        kind = (
            "a HEIC photo, which is not read"
            if _is_heic(source)
            else "not an image that we can read"
        )
        raise InputError(f"{name} is {kind}; save it as JPEG or PNG") from None
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except Exception as error:  # a damaged file can make a decoder raise nearly anything
        raise InputError(
            f"cannot read {name} ({first_line(error)}); copy or save it again"
        ) from error


def _is_heic(source: PathLike | bytes) -> bool:
    """By its brand, since phones also send such photos under the name .jpg."""
    if not isinstance(source, bytes) and not Path(source).is_file():  # a pipe would wait
        return False
    with io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as stream:
        return stream.read(12)[4:] in (b"ftypheic", b"ftypheix", b"ftypmif1", b"ftyphevc")
