"""Keras model files: opening them safely, saving ours, and what a model says about itself."""

import warnings
import weakref
from collections.abc import Iterator
from pathlib import Path

import keras
import numpy as np
from keras import layers

from ..errors import InputError, first_line
from ..files import PathLike, atomic
from .seen import add_record, read_record, remember, seen_by

# The end of a saved model's name is how a plain Keras file can record its input range.
UNIT_RANGE_MARK = "_takes_0_to_1"

_KEEP_RANGE = (
    layers.InputLayer, layers.Resizing, layers.CenterCrop, layers.Reshape, layers.Flatten
)  # fmt: skip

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


def save_model(model: keras.Model, path: PathLike) -> None:
    """Save a copy of a model that takes 0-1 images, marked as such, without optimiser state."""
    plan = keras.saving.serialize_keras_object(model)
    plan["config"]["name"] = model.name.removesuffix(UNIT_RANGE_MARK) + UNIT_RANGE_MARK
    plan.pop("compile_config", None)
    copy = keras.saving.deserialize_keras_object(plan)
    copy.set_weights(model.get_weights())
    with atomic(path) as draft:
        copy.save(draft)
        if seen := seen_by(model):
            add_record(draft, seen)


def is_ours(model: keras.Model) -> bool:
    """Whether the training script saved it."""
    return model.name.endswith(UNIT_RANGE_MARK)


def check_keras_defaults() -> None:
    """Our own networks are built with Keras's global settings, which a user may have changed."""
    if keras.config.image_data_format() != "channels_last" or keras.config.floatx() != "float32":
        raise InputError(
            'this network needs Keras\'s usual "image_data_format": "channels_last" and '
            '"floatx": "float32"; restore them in ~/.keras/keras.json'
        )


def input_range_of(
    model: keras.Model, given: tuple[float, float] | None = None
) -> tuple[float, float]:
    """The range given or recorded. Accuracy cannot tell ranges apart, so we never guess."""
    low, high = given or recorded_range(model) or (None, None)
    if low is None or high is None:
        raise InputError(
            "the model does not record its pixel range, and a guess could give a wrong result; "
            "give the range that it was trained on, as in --input-range 0 1 or "
            "--input-range 0 255 (in Python, input_range=)"
        )
    if not -np.inf < low < high < np.inf:
        raise InputError(f"the input range must run from low to high, not {low:g} to {high:g}")
    if is_ours(model) and (low, high) != (0, 1):
        raise InputError("the model records that it takes 0-1 images; leave out the input range")
    return float(low), float(high)


def recorded_range(model: keras.Model) -> tuple[float, float] | None:
    """0-1 for a model that we saved, 0-255 for one that begins by rescaling 8-bit pixels."""
    if is_ours(model):
        return (0, 1)
    for layer in leaf_layers(model):
        if isinstance(layer, layers.Rescaling):
            scale = np.asarray(layer.scale)
            if any(np.allclose(scale, 1 / span, rtol=0.01) for span in (255, 127.5)):
                return (0, 255)
        if not isinstance(layer, _KEEP_RANGE) and not type(layer).__name__.startswith("Random"):
            break
    return None


def leaf_layers(model: keras.Model) -> Iterator[keras.Layer | keras.Operation]:
    """A model's layers and bare operations (`x / 255`) in order, with nested models opened."""
    for layer in getattr(model, "operations", model.layers):
        if isinstance(layer, keras.Model):
            yield from leaf_layers(layer)
        else:
            yield layer
