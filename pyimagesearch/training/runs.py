"""A training run's folder: what it was started with, and keeping it from being overwritten."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..errors import InputError, first_line
from ..files import atomic, write_json
from ..splits import Split
from .recipes import DEFENSES

FORMAT = 1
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
_SETTINGS = Path("checkpoints", "settings.json")
_PRODUCTS = ("report.json", "undefended.keras", *(f"{name}.keras" for name in DEFENSES))


def settle(given: Mapping[str, Any], folder: Path, resume: bool) -> dict[str, Any]:
    """Each setting as given, or else as the run to resume had it, or else its default."""
    earlier = _read_settings(folder) if resume and (folder / _SETTINGS).exists() else {}
    files = [*(folder / name for name in _PRODUCTS), *folder.glob("checkpoints/[!.]*.npz")]
    if not earlier and any(file.exists() for file in files):
        hint = "" if resume else ", or go on with that run by adding --resume"
        raise InputError(f"{folder} already holds a run; choose another --output-dir{hint}")

    chosen = {name: given[name] for name in DEFAULTS if given[name] is not None}
    for name in chosen.keys() - {"data", "defense"}:  # data may move, and defenses may be added
        if earlier and chosen[name] != earlier[name]:
            flag = "--" + name.replace("_", "-")
            raise InputError(f"the run to resume was not started with this {flag}; leave it out")
    if earlier:
        wanted = {*earlier["defense"], *chosen.get("defense", ())}
        chosen["defense"] = [name for name in DEFENSES if name in wanted]
    return {"fingerprint": None} | DEFAULTS | earlier | chosen


def begin(folder: Path, settings: Mapping[str, Any], data: Split) -> None:
    """Store what `settle` gave, so that the run can be resumed, and the names of the classes."""
    fingerprint = data.fingerprint()
    if settings["fingerprint"] not in (None, fingerprint):
        raise InputError("the run to resume had other data; give that, or another --output-dir")
    stored = {name: settings[name] for name in DEFAULTS}
    (folder / _SETTINGS).parent.mkdir(parents=True, exist_ok=True)
    write_json(folder / _SETTINGS, {"format": FORMAT, "fingerprint": fingerprint, **stored})
    if data.names:
        with atomic(folder / "classes.txt") as draft:
            draft.write_text("\n".join(data.names) + "\n", encoding="utf-8")


def checkpoint_path(folder: Path, name: str) -> Path:
    return (folder / _SETTINGS).with_name(f"{name}.npz")


def trained_on(model: Path, data: Split) -> bool:
    """Whether the model lies in the folder of a run that was given this very data."""
    stored = (model.parent / _SETTINGS).exists() and model.name in _PRODUCTS
    return stored and _read_settings(model.parent).get("fingerprint") == data.fingerprint()


def _read_settings(folder: Path) -> dict:
    try:
        settings = json.loads((folder / _SETTINGS).read_bytes())
    except ValueError as error:
        raise InputError(f"{folder / _SETTINGS} is damaged ({first_line(error)})") from error
    if settings.pop("format", None) != FORMAT:
        raise InputError(f"{folder} was written by a newer release; upgrade this one")
    return settings
