"""Telling a training part from a test part by its name, be it a folder's or an array's."""

import re
from collections.abc import Iterable

from ..errors import InputError

TRAIN, TEST, VALIDATION = "training", "test", "validation"

_WORDS = {
    TRAIN: "train|training|trn",
    TEST: "test|testing|tst|t10k",
    VALIDATION: "val|valid|validate|validation|dev|eval|evaluation|holdout",
}
_FILLER = "sets?|data|dataset|images|imgs?|split|dir"  # as in "testset" or "train_images"


def words_of(name: str) -> list[str]:
    """["seg", "train", "2"] for "seg_train2" or "SegTrain 2"."""
    return re.findall(r"t10k|[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def part_of(name: str) -> str | None:
    """The part that a name speaks of, if it speaks of just one."""
    parts = [
        part
        for part, words in _WORDS.items()
        if any(re.fullmatch(f"({words})({_FILLER})?", word) for word in words_of(name))
    ]
    return parts[0] if len(parts) == 1 else None


def only_names_a_part(name: str) -> bool:
    """True for "test_set", and false for "test_tube"."""
    words = words_of(name)
    fillers = [word for word in words if re.fullmatch(rf"{_FILLER}|\d+", word)]
    return part_of(name) is not None and len(words) - len(fillers) == 1


def choose(names: Iterable[str], notes: list[str]) -> tuple[str | None, str | None]:
    """The training part and the test part among `names`. A validation part may stand in."""
    by_part: dict[str | None, str] = {}
    for name in names:
        if (rival := by_part.setdefault(part_of(name), name)) != name:
            raise InputError(
                f"both {rival} and {name} could be the {part_of(name)} part; "
                "merge them, or move one away"
            )
    if TEST in by_part and VALIDATION in by_part:
        notes.append(f"left out: {by_part[VALIDATION]}, since {by_part[TEST]} is the test part")
    return by_part.get(TRAIN), by_part.get(TEST) or by_part.get(VALIDATION)
