"""What a model takes: the shape of its images, and its values for black and white."""

from typing import Any

import numpy as np

from ..errors import InputError
from ..speed.imports import keras
from .chains import leaf_layers

# The end of a saved model's name is how a plain Keras file can record its input range.
UNIT_RANGE_MARK = "_takes_0_to_1"

_KEEP_RANGE = ("InputLayer", "Resizing", "CenterCrop", "Reshape", "Flatten", "Random")


def declared_shape(model: Any) -> tuple[int | None, ...] | None:
    """Without the batch axis. None for a subclassed model, which declares no shape."""
    inputs = getattr(model, "inputs", None)
    if inputs and len(inputs) > 1:
        raise InputError(f"the model has {len(inputs)} inputs; wrap it to take only images")
    return tuple(inputs[0].shape[1:]) if inputs else None


def built_shape(model: keras.Model) -> tuple[int, ...] | None:
    """That of the images that a subclassed model was first called on."""
    shape = tuple((model.get_build_config() or {}).get("input_shape") or ())[1:]
    return shape if len(shape) == 3 and all(shape) and shape[2] in (1, 3) else None


def is_ours(model: keras.Model) -> bool:
    """Whether the training script saved it."""
    return model.name.endswith(UNIT_RANGE_MARK)


def recorded_range(model: keras.Model) -> tuple[float, float] | None:
    """0-1 for a model that we saved, 0-255 for one that begins by rescaling 8-bit pixels."""
    if is_ours(model):
        return (0, 1)
    for layer in leaf_layers(model):
        if isinstance(layer, keras.layers.Rescaling):
            scale = np.asarray(layer.scale)
            if any(np.allclose(scale, 1 / span, rtol=0.01) for span in (255, 127.5)):
                return (0, 255)
        if not type(layer).__name__.startswith(_KEEP_RANGE):
            break
    return None
