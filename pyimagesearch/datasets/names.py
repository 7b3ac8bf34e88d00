"""The ways in which people write one class: its name, its index, or its WordNet id."""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Sequence

from ..files import normal_form
from ..utils import imagenet_classes, imagenet_names

_WORDNET_ID = re.compile(r"(?<![a-zA-Z0-9])n\d{8}(?!\d)")


def wordnet_id(name: str) -> str | None:
    """ "n01440764" for "n01440764_18.JPEG" or "n01440764 tench"."""
    found = _WORDNET_ID.search(name)
    return found[0] if found else None


def readable(name: str) -> str:
    """ImageNet's label for a bare WordNet id. Any other name is kept."""
    return _labels().get(name, name)


def plain(name: str) -> str:
    """Without letter case, and with spaces for underscores and hyphens."""
    return " ".join(normal_form(name).casefold().replace("_", " ").replace("-", " ").split())


def class_finder(names: Sequence[str]) -> Callable[[str], list[int]]:
    """A function that gives the classes that a folder's name could mean."""
    is_imagenet = tuple(names) == imagenet_names()
    ids = [*_labels()] if is_imagenet else [*map(wordnet_id, names)]
    exact, loose = defaultdict(list), defaultdict(list)
    for index, name in enumerate(names):
        exact[name].append(index)
        numbered = (f"{number} {name}" for number in (index, index + 1))  # as the list had it
        for spelling in {name, *numbered, ids[index] or name, str(index) if is_imagenet else name}:
            loose[plain(spelling)].append(index)

    def find(folder: str) -> list[int]:
        spellings = (folder, wordnet_id(folder) or folder, readable(wordnet_id(folder) or folder))
        found = (loose.get(plain(spelling)) for spelling in spellings)
        return exact.get(folder) or sorted({*next(filter(None, found), ())})

    return find


@functools.cache
def _labels() -> dict[str, str]:
    return {entry[0]: entry[1] for entry in imagenet_classes()}
