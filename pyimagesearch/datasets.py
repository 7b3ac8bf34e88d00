"""Labelled images on disk: the bundled MNIST, .npz files, IDX files, or a folder for each class.

MNIST is by Yann LeCun, Corinna Cortes and Christopher Burges (CC BY-SA 3.0).
"""

import gzip
import math
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .errors import InputError, first_line
from .files import PathLike
from .images import fit, is_image_file, read_photo, stored_shape
from .splits import Split, from_arrays
from .utils import normal_form

MNIST = Path(__file__).with_name("mnist.npz")
MAX_ARRAY_BYTES = 8 * 2**30  # arrays are held in memory; class folders have no limit
MAX_SIDE = 128  # larger photos are shrunk to this, unless a shape is asked for

_TRAIN, _TEST = ("train", "training"), ("test", "testing", "t10k", "val", "valid", "validation")
_IMAGES = {"x", "images", "image", "data", "arr_0"}
_LABELS = {"y", "labels", "label", "targets", "arr_1"}


@dataclass(frozen=True)
class Dataset:
    train: Split | None  # None where the data is all one part
    test: Split

    def for_training(self) -> tuple[Split, Split]:
        """Training and test images. Of undivided data, a fixed fifth is kept for testing."""
        if self.train:
            return self.train, self.test
        if len(self.test) < 25:
            raise InputError(f"{len(self.test)} images are too few to train on; 25 at least")
        return self.test.hold_out(len(self.test) // 5)


def load_data(
    path: PathLike | None = None,
    *,
    shape: tuple[int | None, ...] = (None, None, None),
    classes: Sequence[str] | None = None,
) -> Dataset:
    """By default MNIST. Class folders are read when needed, as RGB or grey images of `shape`.

    Their classes are numbered in the order of `classes`, or else alphabetically as Keras does.
    """
    source = Path(path or MNIST)
    if not source.exists():
        raise InputError(f"there is no file or folder {source}; check --data")
    try:
        if source.is_file():
            return _from_named_arrays(source, _read_npz(source))
        idx_files = [p for p in sorted(source.iterdir()) if re.match(r"[^.].*idx\d-", p.name)]
        if idx_files:
            return _from_named_arrays(source, _read_idx_files(idx_files))
    except InputError:
        raise
    except (ValueError, OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"cannot read {source} ({first_line(error)}); give an .npz of numeric arrays, "
            "a folder of IDX files, or a folder of class folders"
        ) from error
    return _from_folders(source, shape, classes)


def _read_npz(path: Path) -> dict[str, np.ndarray]:
    with zipfile.ZipFile(path) as archive:
        _check_size(path, sum(member.file_size for member in archive.infolist()))
    with np.load(path, allow_pickle=False) as arrays:
        return {key: arrays[key] for key in arrays if _role(key)}


def _read_idx_files(paths: list[Path]) -> dict[str, np.ndarray]:
    unpacked = {path.name.removesuffix(".gz"): path for path in paths}  # both may be there
    return {name: _read_idx(path) for name, path in unpacked.items() if path.is_file()}


def _read_idx(path: Path) -> np.ndarray:
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as stream:
        zeros_and_type, rank = stream.read(3), stream.read(1)
        if zeros_and_type != b"\0\0\x08" or not rank:
            raise InputError(f"{path} is not an IDX file of bytes; a gzipped one must end in .gz")
        shape = np.frombuffer(stream.read(4 * rank[0]), ">u4").tolist()
        _check_size(path, math.prod(shape))
        return np.frombuffer(stream.read(math.prod(shape)), np.uint8).reshape(shape)


def _check_size(path: Path, size: int) -> None:
    if size > MAX_ARRAY_BYTES:
        raise InputError(f"{path} unpacks to over {MAX_ARRAY_BYTES >> 30} GB; use class folders")


def _role(name: str) -> tuple[str, str] | None:
    """("test", "x") for "x_test", "testX" or "t10k-images-idx3-ubyte". The part may be ""."""
    words = {name, *re.split(r"[-_.]", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())}
    part = next((word for word in (*_TRAIN, *_TEST) if word in words), "")
    kind = "y" if words & _LABELS else "x" if words & _IMAGES else None
    return (part, kind) if kind else None


def _from_named_arrays(source: Path, arrays: dict[str, np.ndarray]) -> Dataset:
    by_role = {_role(name): array for name, array in arrays.items()}
    if len(by_role) < len(arrays):
        raise InputError(f"{source} holds more than one data set ({', '.join(arrays)}); keep one")

    def part(words: tuple[str, ...]) -> Split | None:
        for word in words:
            if (word, "x") in by_role and (word, "y") in by_role:
                return from_arrays(by_role[word, "x"], by_role[word, "y"])
        return None

    train, test = part(_TRAIN), part(_TEST)
    if train and test:
        if train.shape != test.shape:
            raise InputError(f"training images are {train.shape}, but test images {test.shape}")
        return Dataset(train, test)
    if only := test or train or part(("",)):
        return Dataset(None, only)
    raise InputError(
        f"{source} has no pair of images and labels; name them x_test and y_test "
        "(and x_train and y_train), or images and labels"
    )


def _from_folders(
    root: Path, wanted: tuple[int | None, ...], classes: Sequence[str] | None
) -> Dataset:
    inner = {name.lower(): folder for name, folder in _subfolders(root).items()}
    parts = [next((inner[w] for w in words if w in inner), None) for words in (_TRAIN, _TEST)]
    listings = [_subfolders(part) for part in parts if part]
    if not (listings and all(listings)):
        listings = [_subfolders(root)]

    found = sorted({name for listing in listings for name in listing})
    names = tuple(classes or found)
    if unknown := [name for name in found if name not in names]:
        raise InputError(f"the folder {unknown[0]!r} is not in the --classes file; add or move it")
    files = [
        [
            (file, names.index(name))
            for name, folder in listing.items()
            for file in sorted(folder.rglob("*"))
            if is_image_file(file) and not any(map(_is_stray, file.relative_to(folder).parts))
        ]
        for listing in listings
    ]
    if not all(files):
        raise InputError(f"found no images in {root}; put them in a folder for each class")
    usual = (0, 0, 0) if all(wanted) else _usual_shape([file for file, _ in files[0]])
    shape = tuple(side or other for side, other in zip(wanted, usual, strict=False))
    splits = [_lazy_split(listed, shape, names) for listed in files]
    return Dataset(splits[0] if len(splits) == 2 else None, splits[-1])


def _subfolders(folder: Path) -> dict[str, Path]:
    inside = sorted(folder.iterdir(), key=lambda path: path.name)
    return {normal_form(p.name): p for p in inside if p.is_dir() and not _is_stray(p.name)}


def _is_stray(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "__pycache__", "@eaDir")


def _usual_shape(files: list[Path]) -> tuple[int, ...]:
    """The commonest size, shrunk to `MAX_SIDE`; grey only if every file is."""
    shapes = [stored_shape(file) for file in files]
    size = Counter(shape[:2] for shape in shapes).most_common(1)[0][0]
    shrink = min(1, MAX_SIDE / max(size))
    return (*(max(round(side * shrink), 1) for side in size), max(shape[2] for shape in shapes))


def _lazy_split(
    files: list[tuple[Path, int]], shape: tuple[int, ...], names: tuple[str, ...]
) -> Split:
    def read(rows: np.ndarray) -> np.ndarray:
        pixels = [fit(read_photo(files[row][0]).pixels, shape) for row in rows]
        return np.stack(pixels) / np.float32(255)

    return Split(read, np.array([label for _, label in files]), shape, names)
