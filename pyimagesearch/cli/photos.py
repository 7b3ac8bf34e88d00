"""What the two photo scripts share: loading their models, and naming classes."""

from argparse import Namespace
from collections.abc import Sequence

import numpy as np

from ..classifier import Classifier, check_finite
from ..errors import InputError
from ..robustness.trust import check_repeatable
from ..zoo.hub import is_imagenet
from ..zoo.runs import PIPELINE_DEFAULTS
from . import info, models
from .class_names import find_class, names_for


def load_models(args: Namespace, *typed: str | None) -> dict[str, Classifier]:
    """The models that the flags name. A class `typed` wrongly is refused at once, if it can be."""
    each = {name: _flags_for(name, args) for name in args.model or ["resnet50"]}
    known = {name: models.known_names(flags) for name, flags in each.items()}
    if names := next(filter(None, known.values()), None):
        find_classes(names_for(len(names), names), *typed)
    return {name: _load(flags, known[name], len(each) > 1) for name, flags in each.items()}


def _flags_for(name: str, args: Namespace) -> Namespace:
    """Beside the user's own model, a built-in one keeps its own pipeline and names."""
    is_beside = is_imagenet(name) and not all(map(is_imagenet, args.model or []))
    left_out = dict.fromkeys([*PIPELINE_DEFAULTS, "classes"] if is_beside else [])
    return Namespace(**vars(args) | left_out | {"model": name})


def _load(args: Namespace, names: tuple[str, ...], is_one_of_several: bool) -> Classifier:
    try:
        classifier = models.load(args, names)
        height, width, channels = shape = classifier.photo_shape
        if not is_imagenet(args.model):
            # A model that gives NaN for any picture is refused once, and not for each photo.
            check_repeatable(classifier, np.random.default_rng(0).random((1, *shape)))
            classifier.check_declaration()
        names_of(classifier)
    except InputError as error:
        if is_one_of_several and args.model not in str(error):
            raise InputError(f"{args.model}: {error}") from error
        raise
    if args.crop or not is_imagenet(args.model):
        size = f"{width}x{height} {'RGB' if channels == 3 else 'grey'}"
        resized = f"{models.resizing(classifier)} {'at' if classifier.crop else 'to'} {size}"
        info(f"photos are {resized}, and fed {models.feeding(classifier)}", args.quiet)
    return classifier


def names_of(*classifiers: Classifier) -> Sequence[str]:
    """The classes' names, from the first model that has any."""
    names = next((each.names for each in classifiers if each.names), ())
    return names_for(classifiers[0].classes, names)


def find_classes(names: Sequence[str], *typed: str | None) -> tuple[int | None, ...]:
    return tuple(None if text is None else find_class(text, names) for text in typed)


def describe_class(index: int, confidence: float, names: Sequence[str]) -> dict:
    check_finite(confidence)
    return {"index": index, "label": names[index], "confidence": float(confidence)}
