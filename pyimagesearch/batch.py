"""Many photos in one command: where each result goes, and how many are attacked at once."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from .errors import InputError
from .images import Photo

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


def groups(
    paths: Iterable[Path],
    read: Callable[[Path], Photo],
    on_error: Callable[[Path, InputError], None],
) -> Iterator[dict[Path, Photo]]:
    """Read a few photos at a time. One that cannot be read goes to `on_error`."""
    group: dict[Path, Photo] = {}
    for path in paths:
        try:
            group[path] = read(path)
        except InputError as error:
            on_error(path, error)
        pixels = sum(photo.pixels[..., 0].size for photo in group.values())
        if len(group) == _PHOTOS_AT_ONCE or pixels >= _PIXELS_AT_ONCE:
            yield group
            group = {}
    if group:
        yield group
