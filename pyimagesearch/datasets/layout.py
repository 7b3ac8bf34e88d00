"""Which folders are parts and which are classes. What could be read in two ways is refused."""

from collections import Counter
from collections.abc import Sequence

from ..errors import InputError
from .names import class_finder
from .parts import TRAIN, choose, only_names_a_part, part_of
from .tree import Folder

_LAYOUTS = "arrange the images as CLASS/IMAGE, or as train/CLASS/IMAGE and test/CLASS/IMAGE"


def find_parts(root: Folder, classes: Sequence[str], notes: list[str]) -> list[Folder]:
    """The folders that hold class folders: one, or a training and a test part."""
    inside = root.filled
    if not inside:
        raise InputError(f"found no class folders with images in {root.path}; {_LAYOUTS}")
    if all(folder.name in classes for folder in inside):  # the user has said what they are
        return [root]
    if wrapper := _wrapper(inside):
        notes += [_unlabelled(folder) for folder in inside if folder is not wrapper]
        _note_loose(root, notes)
        return find_parts(wrapper, classes, notes)

    named = {folder.path.name: _unwrapped(folder) for folder in inside if part_of(folder.name)}
    known = {c.name.casefold() for f in named.values() if len(f.filled) > 1 for c in f.filled}
    known = known and known | {name.casefold() for name in classes}
    labelled = {
        name: folder
        for name, folder in named.items()
        if any(inner.name.casefold() in known for inner in folder.filled)
    }
    if not labelled:
        _check_are_classes(root)
        return [root]

    parts = [labelled[name] for name in choose(labelled, notes) if name]
    for folder in (folder for folder in inside if folder.path.name not in labelled):
        could_be_class = len(parts) == 1 and not part_of(folder.name)
        if could_be_class or folder.name.casefold() in known:
            raise InputError(
                f"{parts[0].path} looks like a part of the data, but {folder.path} beside it "
                f"does not; {_LAYOUTS}, or give the part alone as --data"
            )
        notes.append(_unlabelled(folder))
    _note_loose(root, notes)
    return parts


def number_classes(
    parts: list[Folder], classes: Sequence[str], notes: list[str]
) -> tuple[tuple[str, ...], list[list[tuple[Folder, int]]]]:
    """The names of the classes, and each part's class folders with their indices."""
    names = tuple(classes or (folder.name for folder in parts[0].subfolders))
    find, caseless = class_finder(names), Counter(name.casefold() for name in names)
    for name in () if classes else names:
        # Single letters, as in handwriting, do differ by their case.
        if caseless[name.casefold()] > 1 and (len(name) > 1 or len({*names}) < len(names)):
            raise InputError(
                f"{parts[0].path} has two folders for the class {name!r}, apart from spaces or "
                "letter case; merge them, or rename one"
            )

    def index_of(folder: Folder) -> int:
        again = {inner.name for inner in _unwrapped(folder).filled} & {*names} - {folder.name}
        if not classes and (len(again) > 1 or folder.name.lower().startswith("unlabel")):
            raise InputError(f"{folder.path} lies among classes, but seems not to be one; move it")
        if len(found := find(folder.name)) > 1:
            raise InputError(f"{folder.path} could be class {found[0]} or {found[1]}; rename it")
        if not found:
            where = "the model's list of classes" if classes else parts[0].path
            raise InputError(f"the class {folder.path} is not in {where}; add, rename or move it")
        return found[0]

    for part in parts:
        _note_loose(part, notes)
    return names, [[(folder, index_of(folder)) for folder in part.filled] for part in parts]


def _wrapper(inside: list[Folder]) -> Folder | None:
    """One folder around the data, as archives unpack. Beside it may be unlabelled test images."""
    if len(inside) == 1:
        return inside[0] if inside[0].filled else None
    first, *more = [f for f in inside if not _is_unlabelled_part(f)] or inside
    return first if not (more or part_of(first.name)) and _has_parts(first) else None


def _is_unlabelled_part(folder: Folder) -> bool:
    return only_names_a_part(folder.name) and len(_unwrapped(folder).filled) < 2


def _has_parts(folder: Folder) -> bool:
    inside = folder.filled
    return _has_parts(inside[0]) if len(inside) == 1 else any(part_of(f.name) for f in inside)


def _unlabelled(folder: Folder) -> str:
    why = "has no class folders" if part_of(folder.name) else "is no training or test part"
    return f"left out: {folder.path}, which {why}"


def _unwrapped(part: Folder) -> Folder:
    """`seg_train/seg_train/...` is the part `seg_train`."""
    inside = part.filled
    repeats = len(inside) == 1 and inside[0].filled and not part.own
    named_again = repeats and (part_of(inside[0].name) or inside[0].name.lower() == "images")
    return _unwrapped(inside[0]) if named_again else part


def _check_are_classes(root: Folder) -> None:
    inside = root.filled
    parts = [part_of(folder.name) for folder in inside]
    train_and_test = TRAIN in parts and len({*parts} - {None}) > 1 and parts.count(None) < 2
    for folder in inside:
        # A train is also a vehicle, and "valid" the opposite of "invalid".
        is_also_a_word = folder.name.lower() in ("train", "valid")
        plainly_a_part = only_names_a_part(folder.name) and not is_also_a_word
        if plainly_a_part or (train_and_test and part_of(folder.name)):
            raise InputError(
                f"{folder.path} is named like a part of the data, but has no class folders; "
                f"{_LAYOUTS}, or rename it if it is a class"
            )
    inner = Counter(name for f in inside for name in {sub.name.casefold() for sub in f.filled})
    shared = [name for name, count in inner.items() if count > 1]
    if len(shared) > 1:
        raise InputError(
            f"several folders in {root.path} hold {shared[0]!r} and {shared[1]!r}, so either "
            f"level could be the classes; {_LAYOUTS}"
        )


def _note_loose(folder: Folder, notes: list[str]) -> None:
    if folder.own:
        notes.append(f"left out: {len(folder.own)} images in {folder.path} that are in no class")
