"""Labelled images in an .npz file, or in IDX files like MNIST's."""

import gzip
import math
import re
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import InputError, first_line
from .parts import TRAIN, choose, part_of, words_of
from .splits import Reading, Split, from_arrays

MAX_ARRAY_BYTES = 8 * 2**30  # arrays are held in memory; class folders have no limit

_IMAGES = {"x", "images", "image", "data", "arr_0"}
_LABELS = {"y", "labels", "label", "targets", "arr_1"}
_NAMED = {"label", "labels", "class", "classes", "target"}  # as in "label_names"


def holds_arrays(source: Path) -> bool:
    return not source.is_dir() or bool(_idx_files(source))


def read_arrays(source: Path, reading: Reading, notes: list[str]) -> tuple[Split | None, Split]:
    """Any training part, and the test part or the only part."""
    try:
        arrays = (
            _read_idx_files(_idx_files(source)) if source.is_dir() else _read_npz(source, notes)
        )
    except InputError:
        raise
    except (ValueError, OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"cannot read {source} ({first_line(error)}); give an .npz of numeric arrays, "
            "a folder of IDX files, or a folder of class folders"
        ) from error

    names = [arrays.pop(key) for key in [*arrays] if _kind(key) == "names"]
    classes = tuple(np.ravel(names[0]).astype(str).tolist()) if len(names) == 1 else ()
    labels_for = _pairs(source, [*arrays], notes)
    chosen = [name for name in choose(labels_for, notes) if name] or [*labels_for]
    splits = []
    for name in chosen:
        split = from_arrays(arrays[name], arrays[labels_for[name]], reading)
        splits.append(replace(split, names=classes, origin=f"{name} ({split.origin})"))
    if len(splits) == 1:
        return None, replace(splits[0], for_training_only=part_of(chosen[0]) == TRAIN)
    train, test = splits
    if train.shape != test.shape:
        raise InputError(f"training images are {train.shape}, but test images {test.shape}")
    return train, test


def _pairs(source: Path, names: list[str], notes: list[str]) -> dict[str, str]:
    """The name of each array of images, with that of its labels."""
    by_role = {(part_of(name), _kind(name)): name for name in names}
    if len(by_role) < len(names):
        raise InputError(f"{source} holds more than one data set ({', '.join(names)}); keep one")
    pairs = {
        name: by_role[part, "y"]
        for (part, kind), name in by_role.items()
        if kind == "x" and (part, "y") in by_role
    }
    if not pairs:
        raise InputError(
            f"{source} has no pair of images and labels; name them x_test and y_test "
            "(and x_train and y_train), or images and labels"
        )
    if len(pairs) > 1 and not all(map(part_of, pairs)):
        raise InputError(
            f"{source} holds {', '.join(pairs)}, and not all say which part they are; "
            "name them x_train and x_test, with y_train and y_test"
        )
    for name in (name for name in names if name not in (*pairs, *pairs.values())):
        lacking = "labels" if _kind(name) == "x" else "images"
        if all(part_of(paired) == TRAIN for paired in pairs):
            raise InputError(f"{source} has no {lacking} for {name}; add them, or remove {name}")
        notes.append(f"left out: {name}, which has no {lacking}")
    return pairs


def _kind(name: str) -> str | None:
    """ "x" for "x_test", "testX" or "t10k-images-idx3-ubyte", "y" for labels, or "names"."""
    words = {name, *words_of(name)}
    if "names" in words or name == "classes":
        return "names" if words & _NAMED and not part_of(name) else None
    return "y" if words & _LABELS else "x" if words & _IMAGES else None


def _idx_files(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.iterdir()) if re.match(r"[^.].*idx\d-", path.name)]


def _read_npz(path: Path, notes: list[str]) -> dict[str, np.ndarray]:
    with zipfile.ZipFile(path) as archive:
        _check_size(path, sum(member.file_size for member in archive.infolist()))
    with np.load(path, allow_pickle=False) as arrays:
        read = {key: arrays[key] for key in arrays if _kind(key) in ("x", "y")}
        for key in (key for key in arrays if _kind(key) == "names"):
            try:
                names = arrays[key]
            except ValueError:  # opening a pickle could run code
                notes.append(f"left out: {key}, which is pickled; store it with .astype(str)")
                continue
            if names.dtype.kind in "SU":
                read[key] = np.char.decode(names, "utf-8") if names.dtype.kind == "S" else names
        return read


def _read_idx_files(paths: list[Path]) -> dict[str, np.ndarray]:
    unpacked = {path.name.removesuffix(".gz"): path for path in paths}  # both may be there
    return {
        name: _read_idx(path) for name, path in unpacked.items() if path.is_file() and _kind(name)
    }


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
