"""A folder for each class, read a batch at a time."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..files import PathLike
from ..images import fit, read_photo, stored_shape
from .layout import find_parts, number_classes
from .parts import TRAIN, part_of
from .splits import Split
from .tree import scan

MAX_SIDE = 128  # larger photos are shrunk to this, unless a shape is asked for
_FAULTS_SHOWN = 100


class Decoding(NamedTuple):
    """How files become a model's images. A None in the shape is taken from the files."""

    shape: tuple[int | None, ...]
    on_white: bool = False
    crop: float | None = None
    photo_side: int | None = None  # for files larger than `MAX_SIDE`, in place of shrinking them


def read_folders(
    root: Path,
    decoding: Decoding,
    classes: Sequence[str] | None,
    ignore: PathLike | None,
    notes: list[str],
) -> tuple[Split | None, Split, np.ndarray]:
    """Any training part, the test part, and which of its files are copies of training files."""
    tree = scan(root, Path(ignore).resolve() if ignore else None)
    assert tree  # only subfolders are passed over
    parts = find_parts(tree, classes or (), notes)
    names, numbered = number_classes(parts, classes or (), notes)
    listings = [
        {file: label for folder, label in folders for file in folder.images()}
        for folders in numbered
    ]
    files, wanted = [file for listing in listings for file in listing], decoding.shape
    with _listing_all_faults(files):
        usual = (0, 0, 0) if all(wanted) else _usual_shape([*listings[0]], decoding.photo_side)
    shape = tuple(side or other for side, other in zip(wanted, usual, strict=False))
    splits = [
        replace(
            _lazy_split(listing, shape, decoding, files),
            names=names,
            origin=f"the class folders in {part.path}",
        )
        for listing, part in zip(listings, parts, strict=True)
    ]
    if len(splits) == 2:
        return splits[0], splits[1], _copies([*listings[1]], [*listings[0]])
    place = parts[0].path.resolve() if parts[0].path.name in ("", "..") else parts[0].path
    only = replace(splits[0], for_training_only=part_of(place.name) == TRAIN)
    return None, only, np.zeros(len(only), bool)


def file_digests(files: Sequence[str], shape: tuple[int, ...]) -> np.ndarray:
    """The digests that these files have when they are read from class folders."""
    listing = dict.fromkeys(map(Path, files), 0)
    return _lazy_split(listing, shape, Decoding(shape), [*listing]).digests


def _usual_shape(files: list[Path], photo_side: int | None) -> tuple[int, ...]:
    """The commonest size, shrunk to `MAX_SIDE`; grey only if every file is."""
    shapes = [stored_shape(file) for file in files]
    size = Counter(shape[:2] for shape in shapes).most_common(1)[0][0]
    channels = max(shape[2] for shape in shapes)
    if photo_side and max(size) > MAX_SIDE:
        return photo_side, photo_side, channels
    shrink = min(1, MAX_SIDE / max(size))
    return (*(max(round(side * shrink), 1) for side in size), channels)


def _lazy_split(
    labels: dict[Path, int], shape: tuple[int, ...], decoding: Decoding, all_files: list[Path]
) -> Split:
    files, (_, on_white, crop, _) = [*labels], decoding

    def read(rows: np.ndarray) -> np.ndarray:
        with _listing_all_faults(all_files):
            photos = (read_photo(files[row], on_white=on_white) for row in rows)
            return np.stack([fit(x.pixels, shape, crop=crop) for x in photos]) / np.float32(255)

    # An image that a model was trained on is recorded as it is when stretched.
    whole = _lazy_split(labels, shape, decoding._replace(crop=None), all_files) if crop else None
    indices = np.array([*labels.values()])
    return Split(read, indices, shape, uncropped=whole, files=np.array(files), decodes=True)


@contextmanager
def _listing_all_faults(files: list[Path]) -> Iterator[None]:
    """After one unreadable file, look for the others, so that all can be mended at once."""
    try:
        yield
    except InputError:
        faults = []
        for file in files:
            try:
                read_photo(file)
            except InputError as error:
                faults.append(str(error).rpartition(";")[0])
        if len(faults) < 2:
            raise
        listed = "; ".join(faults[:_FAULTS_SHOWN])
        raise InputError(f"mend or remove {len(faults)} files: {listed}") from None


def _copies(files: list[Path], others: list[Path]) -> np.ndarray:
    """Which files have the bytes of one of the others. Only files of equal size are opened."""
    sizes = {file: file.stat().st_size for file in (*files, *others)}
    shared = {sizes[file] for file in files} & {sizes[file] for file in others}

    def content(file: Path) -> bytes | None:
        return hashlib.sha256(file.read_bytes()).digest() if sizes[file] in shared else None

    known = set(map(content, others)) - {None}
    return np.array([content(file) in known for file in files])
