"""What the two photo scripts share: loading their model, and reporting on an attack."""

import os
import sys
import tempfile
import webbrowser
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageShow

from ..budget import describe
from ..classifier import Classifier, check_finite
from ..images import JPEG_SUFFIXES
from ..photo import Adversary
from ..robustness.trust import check_repeatable
from ..zoo.hub import is_imagenet
from . import complain, info, models
from .class_names import find_class, names_for

FIGURE_ROWS = 6


def load_model(args: Namespace, *typed: str | None) -> tuple[Classifier, Sequence[str], list]:
    """The model that the flags name, its classes' names, and the index of each class `typed`."""
    names = models.known_names(args)

    def indices() -> list[int | None]:
        return [None if text is None else find_class(text, names) for text in typed]

    if names:
        names = names_for(len(names), names)
        indices()  # so that a typing error is refused at once
    classifier = models.load(args, names)
    height, width, channels = shape = classifier.photo_shape
    if not is_imagenet(args.model):
        # A model that gives NaN for any picture is refused once, and not for each photo.
        check_repeatable(classifier, np.random.default_rng(0).random((1, *shape)))
        classifier.check_declaration()
    if args.crop or not is_imagenet(args.model):
        size = f"{width}x{height} {'RGB' if channels == 3 else 'grey'}"
        resized = f"{models.resizing(classifier)} {'at' if classifier.crop else 'to'} {size}"
        info(f"photos are {resized}, and fed {models.feeding(classifier)}", args.quiet)
    names = names_for(classifier.classes, classifier.names)
    return classifier, names, indices()


def describe_class(index: int, confidence: float, names: Sequence[str]) -> dict:
    check_finite(confidence)
    return {"index": index, "label": names[index], "confidence": float(confidence)}


def as_json(result: Adversary, output: Path, names: Sequence[str]) -> dict:
    keys = ("success", "confident", "target", "levels", "largest_change", "losses")
    return {
        "output": str(output) if result.success else None,
        **describe_class(result.label, result.confidence, names),
        "before": describe_class(*result.before, names),
        "views": {view: describe_class(*seen, names) for view, seen in result.verdicts.items()},
        **{key: getattr(result, key) for key in keys},
    }


def print_details(result: Adversary, names: Sequence[str], args: Namespace, start: str) -> None:
    """What follows the label's line. For one photo of several, only notes, with this `start`."""
    before = result.before.label
    if result.source != before:
        info(f"{start}note: the model sees {names[before]} ({before}), not class {result.source}")
    elif result.target == before:
        info(f"{start}note: the model already takes the photo for the target")
    if not start:
        for view, (label, confidence) in result.verdicts.items():
            info(f"  {view}: {names[label]} {confidence:.2%}", quiet=len(result.verdicts) == 1)
        budget = "smallest budget found" if args.smallest and result.success else "budget"
        when = " before compression" if result.suffix in JPEG_SUFFIXES else ""
        info(f"{budget}{when}: eps {describe(result.levels / 255)}")
        info(f"largest pixel change in the file: {result.largest_change}/255")

    advice = f"try more --steps, or an --eps above {result.levels}/255"
    advice += ", or a larger mask" if args.mask else ""
    if not result.success:
        complain(f"{start}the goal was missed, so no file was written; {advice}")
    elif not result.confident:
        advice = "this is the least that reaches the class" if args.smallest else advice
        info(f"{start}note: saved, but short of {result.wanted:.2%} confidence; {advice}")


def draw(results: Sequence[Adversary], names: Sequence[str], path: Path | None, show: bool) -> None:
    """Save the figure. With `show`, a viewer then opens it, and nothing waits."""
    from .figures import draw_adversaries

    path = path or Path(tempfile.mkdtemp()) / "figure.png"  # the viewer outlives the command
    draw_adversaries(path, results, names)
    if not show:
        return
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ):
        info(f"there is no display; the picture is {path}")
    elif path.suffix.lower() in (".svg", ".pdf"):
        webbrowser.open(path.absolute().as_uri())
    elif not ImageShow.show(Image.open(path)):
        info(f"there is no picture viewer; the picture is {path}")
