"""A training run's folder: what it was started with, and keeping others' files out of harm."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import filelock

from ..defenses.recipes import DEFENSES
from ..errors import InputError, first_line
from ..files import atomic, check_unused, write_json

REPORT_FORMAT, SETTINGS_FORMAT = 1, 2
DEFAULTS: dict[str, Any] = {
    "defense": ["finetune", "pgd"],
    "eps": 0.1,
    "epochs": None,
    "arch": None,
    "data": None,
    "image_size": None,
    "finetune_split": "train",
    "seed": 0,
}
SETTINGS = Path("checkpoints", "settings.json")
_KINDS = {"defense": list, "eps": float, "arch": str, "data": str, "finetune_split": str}
_MODELS = ("undefended", *DEFENSES)
_SUMMARIES = ("report.json", "training.png", "examples.png")
_ELSEWHERE = "choose another --output-dir"


def settle(given: Mapping[str, Any], folder: Path, resume: bool) -> dict[str, Any]:
    """Each setting as given, or else as the run to resume had it, or else its default.

    A run to resume adds its `classes`, and the `digest` or `fingerprint` of its data.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; {_ELSEWHERE}")
    earlier = read_settings(folder) if resume and (folder / SETTINGS).exists() else {}
    chosen = {name: given[name] for name in DEFAULTS if given[name] is not None}
    for name in chosen.keys() - {"data", "defense"}:  # data may move, and defenses may be added
        if earlier and chosen[name] != earlier[name]:
            flag = "--" + name.replace("_", "-")
            raise InputError(f"the run to resume was not started with this {flag}; leave it out")
    if earlier:
        wanted = {*earlier["defense"], *chosen.get("defense", ())}
        chosen["defense"] = [name for name in DEFENSES if name in wanted]
    facts = {"resumed": bool(earlier), "classes": None, "digest": None, "fingerprint": None}
    settings = facts | DEFAULTS | earlier | chosen
    _check_free(folder, settings)
    return settings


@contextmanager
def begun(
    folder: Path, settings: Mapping[str, Any], digest: str, classes: Sequence[str]
) -> Iterator[None]:
    """Hold the folder against other runs, and store the settings so that this one can resume."""
    listing, text = folder / "classes.txt", "".join(f"{name}\n" for name in classes)
    content = text.encode(errors="replace")
    if (
        classes
        and not settings["resumed"]
        and not (listing.is_file() and listing.read_bytes() == content)
    ):
        check_unused([listing], _ELSEWHERE)

    (folder / SETTINGS).parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        try:  # the system lets go of this lock even if we are killed
            held.enter_context(filelock.FileLock((folder / SETTINGS).with_name(".lock"), timeout=0))
        except filelock.Timeout:
            raise InputError(f"another run is using {folder}; wait, or {_ELSEWHERE}") from None
        _check_free(folder, settings)  # again: a run may have come and gone while the data loaded
        stored = {name: settings[name] for name in DEFAULTS}
        facts = {"format": SETTINGS_FORMAT, "digest": digest, "classes": classes}
        write_json(folder / SETTINGS, facts | stored)
        if classes and not listing.exists():
            with atomic(listing) as draft:
                draft.write_bytes(content)
        yield


def checkpoint_path(folder: Path, name: str) -> Path:
    return (folder / SETTINGS).with_name(f"{name}.npz")


def read_settings(folder: Path) -> dict[str, Any]:
    path = folder / SETTINGS
    try:
        settings = dict(json.loads(path.read_bytes()))
        version = int(settings.pop("format"))
        if version <= SETTINGS_FORMAT:
            for name, default in DEFAULTS.items():
                if not isinstance(settings[name], (_KINDS.get(name, int), type(default))):
                    raise ValueError(f"its {name} is {settings[name]!r}")
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(
            f"{path} is damaged ({first_line(error)}); restore it, or {_ELSEWHERE}"
        ) from error
    if version > SETTINGS_FORMAT:
        raise InputError(f"{folder} was written by a newer release; upgrade this one")
    if version == 1 and (folder / "classes.txt").exists():
        settings["classes"] = (folder / "classes.txt").read_text("utf-8", "replace").splitlines()
    return settings


def _check_free(folder: Path, settings: Mapping[str, Any]) -> None:
    started = [name for name in _MODELS if checkpoint_path(folder, name).exists()]
    if not settings["resumed"]:
        has_settings = (folder / SETTINGS).exists()
        if started:
            hint = ", or go on with that run by adding --resume" if has_settings else ""
            raise InputError(f"{folder} already holds a run; {_ELSEWHERE}{hint}")
        if has_settings:  # a run that stopped before its first epoch, unless they are not ours
            read_settings(folder)
    names = [name for name in ("undefended", *settings["defense"]) if name not in started]
    files = [f"{name}.keras" for name in names] + [*_SUMMARIES] * (not started)
    check_unused((folder / file for file in files), _ELSEWHERE)
