"""A folder for each class, read a batch at a time."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..files import PathLike
from ..images import fit, read_photo, stored_shape
from .layout import find_parts, number_classes
from .parts import TRAIN, part_of
from .splits import Split
from .tree import scan

MAX_SIDE = 128  # larger photos are shrunk to this, unless a shape is asked for


def read_folders(
    root: Path,
    wanted: tuple[int | None, ...],
    classes: Sequence[str] | None,
    on_white: bool,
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
    usual = (0, 0, 0) if all(wanted) else _usual_shape([*listings[0]])
    shape = tuple(side or other for side, other in zip(wanted, usual, strict=False))
    splits = [
        _lazy_split(listing, shape, on_white, names, f"the class folders in {part.path}")
        for listing, part in zip(listings, parts, strict=True)
    ]
    if len(splits) == 2:
        return splits[0], splits[1], _copies([*listings[1]], [*listings[0]])
    place = parts[0].path.resolve() if parts[0].path.name in ("", "..") else parts[0].path
    only = replace(splits[0], for_training_only=part_of(place.name) == TRAIN)
    return None, only, np.zeros(len(only), bool)


def file_digests(files: Sequence[str], shape: tuple[int, ...]) -> np.ndarray:
    """The digests that these files have when they are read from class folders."""
    return _lazy_split(dict.fromkeys(map(Path, files), 0), shape, False, (), "").digests


def _usual_shape(files: list[Path]) -> tuple[int, ...]:
    """The commonest size, shrunk to `MAX_SIDE`; grey only if every file is."""
    shapes = [stored_shape(file) for file in files]
    size = Counter(shape[:2] for shape in shapes).most_common(1)[0][0]
    shrink = min(1, MAX_SIDE / max(size))
    return (*(max(round(side * shrink), 1) for side in size), max(shape[2] for shape in shapes))


def _lazy_split(
    labels: dict[Path, int],
    shape: tuple[int, ...],
    on_white: bool,
    names: tuple[str, ...],
    origin: str,
) -> Split:
    files = [*labels]

    def read(rows: np.ndarray) -> np.ndarray:
        pixels = [fit(read_photo(files[row], on_white=on_white).pixels, shape) for row in rows]
        return np.stack(pixels) / np.float32(255)

    return Split(read, np.array([*labels.values()]), shape, names, origin)


def _copies(files: list[Path], others: list[Path]) -> np.ndarray:
    """Which files have the bytes of one of the others. Only files of equal size are opened."""
    sizes = {file: file.stat().st_size for file in (*files, *others)}
    shared = {sizes[file] for file in files} & {sizes[file] for file in others}

    def content(file: Path) -> bytes | None:
        return hashlib.sha256(file.read_bytes()).digest() if sizes[file] in shared else None

    known = set(map(content, others)) - {None}
    return np.array([content(file) in known for file in files])
