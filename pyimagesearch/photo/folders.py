"""Many photos in one command: where each result goes, and how many are attacked at once."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from ..errors import BadPhoto, InputError
from ..files import write_json
from ..images import Photo

T = TypeVar("T")

_PHOTOS_AT_ONCE = 16  # enough to keep the model's batches full as photos finish
_PIXELS_AT_ONCE = 16_000_000


def output_names(inputs: list[Path], suffix: str) -> list[str]:
    """`<stem><suffix>` for each input. Repeats of a stem become `<stem>-2`, `<stem>-3`..."""
    stems = {path.stem.casefold() for path in inputs}  # some disks ignore letter case
    used: Counter[str] = Counter()
    names = []
    for path in inputs:
        key = path.stem.casefold()
        used[key] += 1
        while used[key] > 1 and f"{key}-{used[key]}" in stems:
            used[key] += 1
        names.append(path.stem + (f"-{used[key]}" if used[key] > 1 else "") + suffix)
    return names


def results(
    paths: Iterable[Path],
    read: Callable[[Path], Photo],
    work: Callable[[list[Photo]], Iterable[T]],
) -> Iterator[tuple[Path, T | InputError]]:
    """Each photo's result, or the error that is its alone. A few photos are worked on at a time."""
    group: dict[Path, Photo] = {}
    for path in paths:
        try:
            group[path] = read(path)
        except InputError as error:
            yield path, error
        pixels = sum(photo.pixels[..., 0].size for photo in group.values())
        if len(group) == _PHOTOS_AT_ONCE or pixels >= _PIXELS_AT_ONCE:
            yield from _worked(group, work)
            group = {}
    if group:
        yield from _worked(group, work)


def _worked(
    group: dict[Path, Photo], work: Callable[[list[Photo]], Iterable[T]]
) -> list[tuple[Path, T | InputError]]:
    try:
        return [*zip(group, work([*group.values()]), strict=True)]
    except BadPhoto as error:
        if len(group) == 1:
            return [(path, InputError(f"{path}: {error}")) for path in group]
        return [pair for path, photo in group.items() for pair in _worked({path: photo}, work)]


@contextmanager
def recorded(file: Path | None, key: str, paths: Iterable[Path]) -> Iterator[dict[Path, dict]]:
    """Yield a place for each photo's record. What is there is saved, even after Ctrl-C."""
    records: dict[Path, dict] = {}
    try:
        yield records
    finally:
        if file and records:
            file.parent.mkdir(exist_ok=True)
            write_json(file, [{key: str(p), **records[p]} for p in paths if p in records])
