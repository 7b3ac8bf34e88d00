"""The images under a folder, as a tree."""

import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from ..files import RUN_SETTINGS, normal_form
from ..images import is_image_name
from .names import wordnet_id
from .parts import only_names_a_part

_STRAY = ("__MACOSX", "__pycache__", "@eaDir")


@dataclass(frozen=True)
class Folder:
    path: Path
    own: list[Path]  # the images directly inside
    subfolders: list[Folder]  # in alphabetical order

    @property
    def name(self) -> str:
        return normal_form(self.path.name).strip()

    @property
    def filled(self) -> list[Folder]:
        """The subfolders that have images, however deep."""
        return [folder for folder in self.subfolders if folder.own or folder.filled]

    def images(self) -> list[Path]:
        found = self.own + [image for folder in self.subfolders for image in folder.images()]
        return sorted(found, key=lambda path: path.parts)


def scan(path: Path, ignore: Path | None, above: tuple[Path, ...] = ()) -> Folder | None:
    """Links are followed. None for a folder that holds nothing but our own output."""
    real = path.resolve()
    if any(earlier.is_relative_to(real) for earlier in above):
        raise InputError(f"the link {path} leads back to a folder that holds it; remove the link")
    is_run = (path / RUN_SETTINGS).exists() or real == ignore
    if above and is_run:
        return None

    own, inside = [], []
    with os.scandir(path) as entries:
        for entry in sorted(entries, key=lambda entry: normal_form(entry.name)):
            if entry.name.startswith(".") or entry.name in _STRAY:
                continue
            if entry.is_dir():
                if not (is_run and entry.name == RUN_SETTINGS.parent.name):
                    inside.append(scan(path / entry.name, ignore, (*above, real)))
            elif entry.is_symlink() and not Path(entry).exists():
                raise InputError(f"the link {entry.path} leads nowhere; mend or remove it")
            elif entry.is_file() and is_image_name(entry.name):
                own.append(path / entry.name)
    folder = Folder(path, own, [folder for folder in inside if folder])
    if not folder.filled and (not above or only_names_a_part(folder.name)):  # else it is a class
        folder = _by_wordnet_id(folder)
    return None if above and None in inside and not (own or folder.filled) else folder


def _by_wordnet_id(folder: Folder) -> Folder:
    """Photos that carry their class in their name are as good as in its folder."""
    groups = defaultdict(list)
    for file in folder.own:
        groups[wordnet_id(file.name) or ""].append(file)
    unnamed = groups.pop("", [])
    classes = [Folder(folder.path / name, files, []) for name, files in sorted(groups.items())]
    return Folder(folder.path, unnamed, classes) if classes else folder
