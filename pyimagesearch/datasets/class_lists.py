"""A `--classes` file: names one a line, numbered lines, a table, JSON, or what Python prints."""

import ast
import csv
import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..errors import InputError, first_line
from ..files import PathLike, normal_form
from ..utils import imagenet_classes, imagenet_names
from .names import wordnet_id

_NAME_COLUMN = re.compile(r"((class|label|category|display)[ _]?)?names?|class(es)?|labels?", re.I)
_NUMBERED = re.compile(r"(\d+)(?:\s*[:=)]\s*|\.\s+|\s+-\s+|\s+)(\S.*)")  # "0 cat", "0: cat"
_NUMBER_LAST = re.compile(r"(\S.*?)(?:\s*[:=]\s*|\s+)(\d+)")  # "cat 0", "cat: 0"
_DRESSED = re.compile(r"""[-*] +(.+)|["'](.+)["'],?""")  # a line of a YAML or a Python list
_LITERAL = re.compile(r"""(?:\w+\s*=\s*)?(\[\s*["'].*\]|\{.*\})""", re.DOTALL)  # as Python prints
_NOT_CONTENT = re.compile(r"^(```.*|sep=.)$", re.MULTILINE)  # from a chat, or from Excel
_INDEX = re.compile(r"\d{1,9}(\.0)?")


def as_names(given: PathLike | Sequence[str] | Mapping) -> tuple[str, ...]:
    """From a file, a list, or a dictionary either way round."""
    if isinstance(given, str | os.PathLike):
        return read_class_names(given)
    return tuple(_from_values(dict(given)) if isinstance(given, Mapping) else map(str, given))


def read_class_names(path: PathLike) -> tuple[str, ...]:
    """The names, in the order of the model's outputs."""
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
        if "\0" in text:
            raise ValueError("it looks like UTF-16")
        text, suffix = _NOT_CONTENT.sub("", text), Path(path).suffix.lower()
        if suffix == ".json":
            found = _from_values(json.loads(text))
        elif literal := _LITERAL.fullmatch(text.strip()):
            found = _from_values(ast.literal_eval(literal[1]))
        else:
            found = _from_text(text, is_table=suffix in (".csv", ".tsv"))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (OSError, ValueError, SyntaxError, csv.Error) as error:
        raise InputError(
            f"cannot read class names from {path} ({first_line(error)}); "
            "give a UTF-8 file with one name a line"
        ) from error
    names = tuple(normal_form(" ".join(name.split())) for name in found)
    if len(names) < 2 or not all(names):
        raise InputError(f"{path} must name two classes or more, one a line, and none as blank")
    is_imagenet = [*map(wordnet_id, names)] == [wordnet for wordnet, _ in imagenet_classes()]
    return imagenet_names() if is_imagenet else names


def _from_values(content: Any) -> list[str]:
    if isinstance(content, list) and all(isinstance(name, str) for name in content):
        return content
    if isinstance(content, dict):
        content = {str(key): value for key, value in content.items()}
        if "id2label" in content:  # the config.json of a Transformers model
            return _from_values(content["id2label"])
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


def _from_text(text: str, is_table: bool) -> list[str]:
    lines = [line.strip(" \xa0") for line in text.splitlines() if line.strip(" \xa0\t,;")]
    for delimiter in "\t;,|":
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        cells = [[cell.strip() for cell in row] for row in rows]
        if cells and len(cells[-1]) > 1 and (names := _from_table(cells, is_table)):
            return names
    if is_table:
        lines = [",".join(row) for row in csv.reader(lines)]
        lines = lines[1:] if lines and _NAME_COLUMN.fullmatch(lines[0].strip()) else lines
    if dressed := _all_match(_DRESSED, lines):
        lines = [match[1] or match[2] for match in dressed]

    # Numbers are a part of the names where they jump, or where nothing else differs: "1 euro".
    for pattern, groups in ((_NUMBERED, (1, 2)), (_NUMBER_LAST, (2, 1))):
        indices, names = ([match[g] for match in _all_match(pattern, lines)] for g in groups)
        if indices and _counts(indices) and len({*names}) > len(names) / 2:
            return _in_order(indices, names)
    return lines


def _all_match(pattern: re.Pattern, lines: list[str]) -> list[re.Match]:
    matches = [match for line in lines if (match := pattern.fullmatch(line.strip()))]
    return matches if len(matches) == len(lines) else []


def _from_table(rows: list[list[str]], is_table: bool) -> list[str] | None:
    """None for lines that only happen to hold the delimiter, as "tench, Tinca tinca" does."""
    if len(rows) == 1:
        return [*filter(None, rows[0])]
    columns = [column for column in zip(*rows, strict=False) if any(column[1:])]
    header = [column[0] for column in columns]
    has_header = "" in header or not any(map(_INDEX.fullmatch, header))  # pandas writes ",0"
    numbers = [c for c in columns if all(map(_INDEX.fullmatch, c[has_header:]))]
    words = [column for column in columns if column not in numbers]
    named = [c for c in words if has_header and _NAME_COLUMN.fullmatch(c[0])]
    if not (numbers or named or is_table):
        return None
    words = named or [c for c in words if not wordnet_id(c[-1])] or words or numbers[1:]
    index = [column for column in numbers if _counts(column[has_header:])] or numbers
    if len(words) != 1 or len({len(row) for row in rows}) > 1:
        raise InputError(
            "it is unclear which column has the names; keep one header at most, and then only an "
            "index and a name in each row"
        )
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
