"""Keras model files: opening them safely, and saving ours."""

from __future__ import annotations

import warnings
import weakref
from pathlib import Path

from ..classifier.inputs import UNIT_RANGE_MARK
from ..errors import InputError, first_line
from ..files import PathLike, atomic
from ..speed.imports import keras
from .seen import add_record, read_record, remember, seen_by

file_of: weakref.WeakKeyDictionary[keras.Model, Path] = weakref.WeakKeyDictionary()


def load_model(path: PathLike) -> keras.Model:
    """Open a `.keras` or `.h5` file without running any code stored in it."""
    if not Path(path).is_file():  # Keras would take a URL, and download it
        raise InputError(f"there is no model file {path}")
    try:
        with warnings.catch_warnings(action="ignore"):
            model = keras.saving.load_model(Path(path).absolute(), compile=False, safe_mode=True)
        remember(model, read_record(path) if Path(path).suffix == ".keras" else None)
    except Exception as error:  # a damaged file can raise nearly anything
        if "Lambda" in str(error) or "Could not locate" in str(error):
            raise InputError(
                f"{path} has a Lambda or custom layer, and its code is not run from a file; use "
                "stock layers, or load the model in Python and pass it to Classifier"
            ) from error
        raise InputError(
            f"{path} is not a whole .keras or .h5 model; save one with model.save('model.keras') "
            f"({first_line(error)})"
        ) from error
    file_of[model] = Path(path).absolute()
    return model


def save_model(model: keras.Model, path: PathLike) -> keras.Model:
    """Save and return a copy of a model for 0-1 images, marked so, without optimiser state."""
    plan = keras.saving.serialize_keras_object(model)
    plan["config"]["name"] = model.name.removesuffix(UNIT_RANGE_MARK) + UNIT_RANGE_MARK
    plan.pop("compile_config", None)
    copy = keras.saving.deserialize_keras_object(plan)
    copy.set_weights(model.get_weights())
    with atomic(path) as draft:
        copy.save(draft)
        if seen := seen_by(model):
            add_record(draft, seen)
    remember(copy, seen)
    return copy


def check_keras_defaults() -> None:
    """Our own networks are built with Keras's global settings, which a user may have changed."""
    if keras.config.image_data_format() != "channels_last" or keras.config.floatx() != "float32":
        raise InputError(
            'this network needs Keras\'s usual "image_data_format": "channels_last" and '
            '"floatx": "float32"; restore them in its keras.json (in $KERAS_HOME or ~/.keras)'
        )
