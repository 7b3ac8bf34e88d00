"""A user's list of class names, and finding the class that someone typed."""

import difflib
import json
from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError, first_line
from ..files import PathLike, normal_form


def find_class(text: str, names: Sequence[str]) -> int:
    """The class meant by an index or a name. Letter case, spaces and underscores are forgiven."""
    kind, _, rest = text.partition(":")
    kind, wanted = (kind, rest.strip()) if kind in ("index", "name") else ("", text.strip())
    matches = [i for i, name in enumerate(names) if name == wanted]
    matches = matches or [i for i, name in enumerate(names) if _plain(name) == _plain(wanted)]

    if kind != "name" and wanted.removeprefix("-").isdecimal():
        if 0 <= int(wanted) < len(names):
            if not kind and matches not in ([], [int(wanted)]):
                raise InputError(
                    f"{wanted} is both an index and the name of class {matches[0]}; "
                    f"write index:{wanted} or name:{wanted}"
                )
            return int(wanted)
        if not matches:
            ends = " to ".join(_listed([end], names) for end in (0, len(names) - 1))
            raise InputError(f"there is no class {wanted}; they run from {ends}")
    if len(matches) > 1:
        raise InputError(f"{wanted!r} could be {_listed(matches, names)}; give the index")
    if not matches:
        plain = [_plain(name) for name in names]
        close = difflib.get_close_matches(_plain(wanted), plain, cutoff=0.7)
        near = [plain.index(name) for name in close]
        near += [i for i, name in enumerate(plain) if _plain(wanted) in name and i not in near]
        hint = f"did you mean {_listed(near[:8], names)}?" if near else "give its index"
        raise InputError(f"no class is called {wanted!r}; {hint}")
    return matches[0]


def read_class_names(path: PathLike) -> tuple[str, ...]:
    """One name a line or, from a .json file, a list of names."""
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
        lines = json.loads(text) if Path(path).suffix.lower() == ".json" else text.splitlines()
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot read class names from {path} ({first_line(error)}); "
            "give a UTF-8 file with one name a line"
        ) from error
    if not isinstance(lines, list) or not all(isinstance(line, str) for line in lines):
        raise InputError(f'{path} must hold a list of names, such as ["cat", "dog"]')
    names = tuple(normal_form(line.strip()) for line in lines if line.strip())
    if len(names) < 2 or "\0" in text:
        raise InputError(f"{path} must name two classes or more, one a line, in UTF-8")
    return names


def names_for(count: int, names: Sequence[str] | None) -> tuple[str, ...]:
    """A name for each of a model's classes: those given, or else the indices."""
    if names and len(names) != count:
        raise InputError(
            f"there are {len(names)} class names for the model's {count} classes; "
            "list them all in the --classes file, one a line"
        )
    return tuple(names or map(str, range(count)))


def _plain(name: str) -> str:
    return " ".join(normal_form(name).casefold().replace("_", " ").replace("-", " ").split())


def _listed(indices: Sequence[int], names: Sequence[str]) -> str:
    return " or ".join(f"{index} ({names[index]})" for index in indices)
