"""Finding the class that someone typed, and naming a model's classes."""

import difflib
from collections.abc import Sequence

from ..datasets.names import class_finder, plain, readable, wordnet_id
from ..errors import InputError


def find_class(text: str, names: Sequence[str]) -> int:
    """The class meant by an index or a name. Letter case, spaces and underscores are forgiven."""
    kind, _, rest = text.partition(":")
    kind, wanted = (kind, rest.strip()) if kind in ("index", "name") else ("", text.strip())
    matches = [i for i, name in enumerate(names) if name == wanted]
    matches = matches or [i for i, name in enumerate(names) if plain(name) == plain(wanted)]
    if wordnet_id(wanted) and not matches:
        matches = class_finder(names)(wanted)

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
        near = _candidates(plain(wanted), [*map(plain, names)])
        hint = f"did you mean {_listed(near[:8], names)}?" if near else "give its index"
        raise InputError(f"no class is called {wanted!r}; {hint}")
    return matches[0]


def _candidates(wanted: str, names: list[str]) -> list[int]:
    """Names that have it as a word, then those that are spelt like it, then those that hold it."""
    words = [i for i, name in enumerate(names) if f" {wanted} " in f" {name} "]
    alike = map(names.index, difflib.get_close_matches(wanted, names, cutoff=0.7))
    return [*dict.fromkeys([*words, *alike, *(i for i, x in enumerate(names) if wanted in x)])]


def names_for(count: int, names: Sequence[str] | None) -> tuple[str, ...]:
    """A name for each of a model's classes: those given, or else the indices."""
    if names and len(names) != count:
        raise InputError(
            f"there are {len(names)} class names for the model's {count} classes; "
            "list them all in the --classes file, one a line"
        )
    return tuple(map(readable, names or map(str, range(count))))


def _listed(indices: Sequence[int], names: Sequence[str]) -> str:
    return " or ".join(f"{index} ({names[index]})" for index in indices)
