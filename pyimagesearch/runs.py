"""A training run's folder: what it was started with, and keeping it from being overwritten."""

import json
from pathlib import Path

from .errors import InputError, first_line
from .files import write_json
from .recipes import DEFENSES
from .splits import Split

FORMAT = 1
_SETTINGS = Path("checkpoints", "settings.json")
_PRODUCTS = ("report.json", "undefended.keras", *(f"{name}.keras" for name in DEFENSES))


def earlier_settings(folder: Path, resume: bool) -> dict:
    """Those of the run to resume, or none for a new one. Refuses to overwrite a run."""
    begun = any((folder / "checkpoints").glob("[!.]*.npz"))
    if resume and (folder / _SETTINGS).exists():
        return _read_settings(folder)
    if begun or any((folder / name).exists() for name in _PRODUCTS):
        hint = "" if resume else ", or go on with that run by adding --resume"
        raise InputError(f"{folder} already holds a run; choose another --output-dir{hint}")
    return {}


def store_settings(folder: Path, settings: dict) -> None:
    (folder / _SETTINGS).parent.mkdir(parents=True, exist_ok=True)
    write_json(folder / _SETTINGS, {"format": FORMAT, **settings})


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
