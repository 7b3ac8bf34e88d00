"""Model files: opening them without running their code, and saving ours."""

import json
import shutil
import tempfile
import warnings
import weakref
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..classifier.inputs import UNIT_RANGE_MARK
from ..errors import InputError, first_line
from ..files import PathLike, atomic
from ..speed.imports import keras
from . import keras2
from .loaders import OWN_LOADER
from .seen import add_record, read_record, remember, seen_by, weights_digest

file_of: weakref.WeakKeyDictionary[keras.Model, Path] = weakref.WeakKeyDictionary()

_OTHER_LIBRARIES = (".pt", ".pth", ".ckpt", ".bin", ".pkl", ".onnx", ".tflite")
_LAYER_KEYS = {"trainable", "layers", "batch_shape"}


def load_model(path: PathLike) -> Any:
    """A Keras 3 or Keras 2 file, whatever its suffix, or a SavedModel folder."""
    file = Path(path).absolute()
    if not file.exists():  # Keras would take a URL, and download it
        raise InputError(f"there is no model file {path}")
    try:
        with warnings.catch_warnings(action="ignore"):
            model = _opened(file)
    except InputError as error:
        raise InputError(f"{path} {error}") from error
    except Exception as error:  # a damaged file can raise nearly anything
        if file.suffix in _OTHER_LIBRARIES:
            raise InputError(f"{path} is no Keras model; {OWN_LOADER}") from error
        if any(sign in str(error) for sign in ("Lambda", "Could not locate", "Unknown layer")):
            raise InputError(f"{path} {keras2.has_code('a Lambda or custom layer')}") from error
        raise InputError(
            f"{path} is not a whole Keras model; save one with model.save('model.keras') "
            f"({first_line(error)})"
        ) from error
    if isinstance(model, keras.Model):
        remember(model, read_record(file) if zipfile.is_zipfile(file) else None)
        file_of[model] = file
    return model


def _opened(file: Path) -> Any:
    import h5py

    if file.is_dir() or file.name == "saved_model.pb":
        from .savedmodel import load_saved_model

        return load_saved_model(file if file.is_dir() else file.parent)
    if h5py.is_hdf5(file):
        return _from_hdf5(file)
    with zipfile.ZipFile(file) as archive, tempfile.TemporaryDirectory() as folder:
        version = json.loads(archive.read("metadata.json"))["keras_version"]
        file = _named(file, ".keras", folder)
        if version.startswith("2."):
            with h5py.File(archive.open("model.weights.h5")) as weights:
                return keras2.load(file, json.loads(archive.read("config.json")), weights)
        return keras.saving.load_model(file, compile=False, safe_mode=True)


def _from_hdf5(file: Path) -> Any:
    import h5py

    with h5py.File(file) as stored, tempfile.TemporaryDirectory() as folder:
        if "model_config" not in stored.attrs:
            raise InputError(f"holds weights, but no model; save the whole model, or {OWN_LOADER}")
        plan = json.loads(stored.attrs["model_config"])
        is_keras2 = not str(stored.attrs.get("keras_version", "")).startswith("3.")
        if is_keras2 and not keras2.is_plain(plan):
            return keras2.load(file, plan, stored)
        named = _named(file, ".h5", folder)
        if any(map(_is_operation, keras2.entries(plan))) and not is_keras2:
            model = keras.saving.deserialize_keras_object(_with_modules(plan), safe_mode=True)
            model.load_weights(named)
            return model
        try:
            return keras.saving.load_model(named, compile=False, safe_mode=True)
        except Exception:
            if is_keras2:
                return keras2.load(file, plan, stored)
            raise


def _named(file: Path, suffix: str, folder: str) -> Path:
    """Both Keras go by a file's name, so one with another suffix is copied."""
    return file if file.suffix == suffix else shutil.copyfile(file, Path(folder, "model" + suffix))


def _is_operation(entry: dict) -> bool:
    """A bare operation in a model, such as the `x / 127.5` of `preprocess_input`."""
    return "inbound_nodes" in entry and not _LAYER_KEYS & {*entry["config"]}


def _with_modules(plan: dict) -> dict:
    """In HDF5, Keras 3 leaves out where each class is from, and then finds no operation."""
    from keras.src import layers, models, ops

    for entry in keras2.entries(plan):
        homes = (
            (ops.numpy, ops.nn, ops.core, ops.math) if _is_operation(entry) else (layers, models)
        )
        for home in (home for home in homes if hasattr(home, entry["class_name"])):
            entry.setdefault("module", home.__name__)
    return plan


def save_model(model: keras.Model, path: PathLike) -> keras.Model:
    """Save and return a copy of a model for 0-1 images, marked so, without optimiser state."""
    plan = keras.saving.serialize_keras_object(model)
    plan["config"]["name"] = model.name.removesuffix(UNIT_RANGE_MARK) + UNIT_RANGE_MARK
    plan.pop("compile_config", None)
    copy = keras.saving.deserialize_keras_object(plan)
    copy.set_weights(model.get_weights())
    remember(copy, seen_by(model))
    save_as_it_is(copy, path)
    return copy


def save_as_it_is(model: keras.Model, path: PathLike) -> None:
    """A plain Keras file, which also holds the record of its training images."""
    with atomic(path) as draft:
        model.save(draft)
        if seen := seen_by(model):
            add_record(draft, seen)


def restore_compile_settings(model: keras.Model) -> None:
    """Those of the .keras file that it was loaded from, unless they need the user's own code."""
    with suppress(KeyError, TypeError, ValueError, zipfile.BadZipFile):
        with zipfile.ZipFile(file_of[model]) as archive:
            settings = json.loads(archive.read("config.json"))["compile_config"]
        if settings:
            model.compile_from_config(settings)


def holds_weights_of(path: PathLike, model: keras.Model) -> bool:
    """Through the model itself, since a file with custom layers does not open alone."""
    weights = model.get_weights()
    try:
        model.load_weights(path)
        return weights_digest(model.get_weights()) == weights_digest(weights)
    except ValueError, OSError, KeyError, zipfile.BadZipFile:
        return False
    finally:
        model.set_weights(weights)


def check_keras_defaults() -> None:
    """Our own networks are built with Keras's global settings, which a user may have changed."""
    if keras.config.image_data_format() != "channels_last" or keras.config.floatx() != "float32":
        raise InputError(
            'this network needs Keras\'s usual "image_data_format": "channels_last" and '
            '"floatx": "float32"; restore them in its keras.json (in $KERAS_HOME or ~/.keras)'
        )
