"""The model that `--model` names, as a `Classifier`."""

from __future__ import annotations

from ..classifier import Classifier
from ..errors import InputError, first_line
from ..files import PathLike
from ..speed.imports import keras
from .files import check_keras_defaults, load_model
from .hub import is_imagenet


def load_classifier(
    model: PathLike = "resnet50", input_range: tuple[float, float] | None = None
) -> Classifier:
    """`model` is "resnet50", a copy of its weights, "keras", or a `.keras` or `.h5` file.

    `input_range` is such a file's black and white, where it does not record them.
    """
    if not is_imagenet(model):
        return Classifier(load_model(model), input_range)
    if input_range:
        raise InputError("an input range is for your own model; leave it out for ResNet50")
    check_keras_defaults()
    if model == "keras":
        return like_resnet50(_stock_resnet50())
    from ..resnet import ResNet50

    return like_resnet50(ResNet50("imagenet" if model == "resnet50" else model))


def like_resnet50(model: keras.Model) -> Classifier:
    """For a model that takes the output of `keras.applications.resnet50.preprocess_input`."""
    return Classifier(model, (0, 255), preprocess=keras.applications.resnet50.preprocess_input)


def _stock_resnet50() -> keras.Model:
    try:
        return keras.applications.ResNet50(weights="imagenet")
    except Exception as error:  # Keras raises a bare Exception when its download fails
        raise InputError(
            f"cannot get Keras's ResNet50 weights ({first_line(error)}); "
            "go online once, or leave out --model"
        ) from error
