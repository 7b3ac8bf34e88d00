"""A `--classes` file: names one a line, numbered lines, a table, or JSON."""

import csv
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..datasets.names import wordnet_id
from ..errors import InputError, first_line
from ..files import PathLike, normal_form
from ..utils import imagenet_classes, imagenet_names

_NAME_COLUMN = re.compile(r"((class|label|category|display)[ _]?)?names?|class(es)?|labels?", re.I)
_NUMBERED = re.compile(r"(\d+)(?:\s*[:=)]\s*|\.\s+|\s+-\s+|\s+)(\S.*)")  # "0 cat", "0: cat"
_INDEX = re.compile(r"\d{1,9}(\.0)?")


def read_class_names(path: PathLike) -> tuple[str, ...]:
    """The names, in the order of the model's outputs."""
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
        if "\0" in text:
            raise ValueError("it looks like UTF-16")
        is_json = Path(path).suffix.lower() == ".json" or text.lstrip().startswith(("{", '["'))
        found = _from_json(json.loads(text)) if is_json else _from_text(text, Path(path).suffix)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (OSError, ValueError, csv.Error) as error:
        raise InputError(
            f"cannot read class names from {path} ({first_line(error)}); "
            "give a UTF-8 file with one name a line"
        ) from error
    names = tuple(normal_form(name.strip()) for name in found)
    if len(names) < 2 or not all(names):
        raise InputError(f"{path} must name two classes or more, one a line, and none as blank")
    is_imagenet = [*map(wordnet_id, names)] == [wordnet for wordnet, _ in imagenet_classes()]
    return imagenet_names() if is_imagenet else names


def _from_json(content: Any) -> list[str]:
    if isinstance(content, list) and all(isinstance(name, str) for name in content):
        return content
    if isinstance(content, dict):
        if "id2label" in content:  # the config.json of a Transformers model
            return _from_json(content["id2label"])
        if all(type(index) is int for index in content.values()):  # Keras's class_indices
            return _in_order([*map(str, content.values())], [*content])
        # A list is ["n01440764", "tench"], as in imagenet_class_index.json.
        names = [name[-1] if isinstance(name, list) and name else name for name in content.values()]
        if all(map(_INDEX.fullmatch, content)) and all(isinstance(name, str) for name in names):
            return _in_order([*content], names)
        if all(isinstance(name, str) and _INDEX.fullmatch(name) for name in names):
            return _in_order(names, [*content])
    raise InputError(
        'give names as ["cat", "dog"], {"0": "cat", "1": "dog"} or {"cat": 0, "dog": 1}'
    )


def _from_text(text: str, suffix: str) -> list[str]:
    lines = [line.strip(" \xa0") for line in text.splitlines() if line.strip(" \xa0\t,;")]
    is_table = suffix.lower() in (".csv", ".tsv")
    for delimiter in "\t;,|":
        rows = [
            [cell.strip() for cell in row]
            for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        ]
        if rows and len(rows[-1]) > 1 and (names := _from_table(rows, is_table)):
            return names
    if is_table:
        lines = [",".join(row) for row in csv.reader(lines)]
    if is_table and lines and _NAME_COLUMN.fullmatch(lines[0].strip()):
        lines = lines[1:]

    # Numbers that repeat or jump are a part of the names, as in "5 euro" and "10 euro".
    numbered = [match for line in lines if (match := _NUMBERED.fullmatch(line.strip()))]
    indices, names = ([match[part] for match in numbered] for part in (1, 2))
    is_numbered = len(numbered) == len(lines) and _counts(indices)
    if is_numbered and ("0" in indices or len({*names}) == len(names)):
        return _in_order(indices, names)
    return lines


def _from_table(rows: list[list[str]], is_table: bool) -> list[str] | None:
    """None for lines that only happen to hold the delimiter, as "tench, Tinca tinca" does."""
    if len(rows) == 1:
        return [*filter(None, rows[0])]
    header, columns = rows[0], [c for c in zip(*rows, strict=False) if any(c)]
    has_header = not any(map(_INDEX.fullmatch, header))
    numbers = [c for c in columns if all(map(_INDEX.fullmatch, c[has_header:]))]
    words = [column for column in columns if column not in numbers]
    named = [c for c in words if has_header and _NAME_COLUMN.fullmatch(c[0])]
    if not (numbers or named or is_table):
        return None
    words = named or [c for c in words if not wordnet_id(c[-1])] or words or numbers[1:]
    index = [column for column in numbers if _counts(column[has_header:])] or numbers
    if len(words) != 1 or len({len(row) for row in rows}) > 1:
        raise InputError("it is unclear which column has the names; keep only an index and a name")
    names = [*words[0][bool(numbers or named) and has_header :]]
    return _in_order(index[0][has_header:], names) if index else names


def _counts(indices: Sequence[str]) -> bool:
    """Whether each number from 0, or from 1, is there once."""
    numbers = sorted(int(float(index)) for index in indices)
    return any(numbers == [*range(first, first + len(numbers))] for first in (0, 1))


def _in_order(indices: Sequence[str], names: Sequence[str]) -> list[str]:
    if not _counts(indices):
        raise InputError("its numbers repeat or have gaps; number the classes 0, 1, 2 and so on")
    return [name for _, name in sorted(zip(map(float, indices), names, strict=True))]
