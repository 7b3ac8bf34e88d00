"""The model that `--model` names, as a `Classifier`."""

from pathlib import Path
from typing import Any

from ..classifier import Classifier, UnknownRange
from ..datasets.class_lists import as_names
from ..errors import InputError, first_line
from ..files import PathLike
from ..speed.imports import keras
from ..utils import imagenet_names
from .files import check_keras_defaults, load_model
from .hub import PINS, is_imagenet, network_in
from .loaders import named_file, run_loader

_SCALING = ("input_range", "preprocess", "mean", "std", "bgr", "input_shape")


def load_classifier(
    model: PathLike = "resnet50", input_range: tuple[float, float] | None = None, **options: Any
) -> Classifier:
    """What `--model` takes: "resnet50", "resnet18", a copy of their weights, "keras", a model's
    file or folder, or "FILE.py:FUNCTION". The other arguments are those of `Classifier`."""
    options["input_range"] = input_range
    options = {name: v for name, v in options.items() if v is not None and v is not False}
    if is_imagenet(model):
        if given := [name for name in _SCALING if name in options]:
            flag = "--" + given[0].replace("_", "-")
            raise InputError(
                f"{flag} is for your own model; leave it out, since {model} has its own"
            )
        return like_resnet50(imagenet_model(model), **{"names": imagenet_names(), **options})
    if not isinstance(loaded := _users_model(model), Classifier):
        return Classifier(loaded, **options)
    if options.keys() - {"names", "insist"}:
        raise InputError(f"{model} returns a Classifier, so declare its pipeline there")
    loaded.names = as_names(options.get("names", loaded.names))
    loaded.insist |= options.get("insist", False)
    return loaded


def load_source(
    model: PathLike, input_range: tuple[float, float] | None, judge: Classifier
) -> Classifier:
    """A model to make examples on. Unless it has a range of its own, it is fed as `judge` is."""
    if input_range or is_imagenet(model):
        return load_classifier(model, input_range)
    if isinstance(loaded := _users_model(model), Classifier):
        return loaded
    try:
        return Classifier(loaded)
    except UnknownRange:
        return Classifier(loaded, (0, 1), insist=judge.insist).fed(judge.pipeline)


def _users_model(model: PathLike) -> Any:
    return run_loader(model) if named_file(model).suffix == ".py" else load_model(model)


def like_resnet50(model: keras.Model, **options: Any) -> Classifier:
    """For a model that takes the output of `keras.applications.resnet50.preprocess_input`."""
    options["insist"] = True  # there is nothing to check
    return Classifier(model, preprocess="caffe", **options)


def imagenet_model(model: PathLike, **options: Any) -> keras.Model:
    from ..resnet import ResNet18, ResNet50

    check_keras_defaults()
    if model == "keras":
        return _stock_resnet50()
    name, weights = (model, "imagenet") if model in PINS else (network_in(Path(model)), model)
    return (ResNet18 if name == "resnet18" else ResNet50)(weights, **options)


def _stock_resnet50() -> keras.Model:
    try:
        return keras.applications.ResNet50(weights="imagenet")
    except Exception as error:  # Keras raises a bare Exception when its download fails
        raise InputError(
            f"cannot get Keras's ResNet50 weights ({first_line(error)}); "
            "go online once, or leave out --model"
        ) from error
