"""The flags that several commands share, and the types of their values."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from ..errors import InputError
from ..files import PathLike
from ..images import check_crop
from ..images.pipeline import PRESETS, declared
from ..zoo.hub import is_imagenet
from ..zoo.loaders import named_file
from ..zoo.runs import PIPELINE_DEFAULTS


class ArgumentParser(argparse.ArgumentParser):
    """Has `--quiet`, and reports a bad argument in one line, like any other bad input."""

    def __init__(self, description: str | None) -> None:
        super().__init__(description=description, formatter_class=argparse.RawTextHelpFormatter)
        self.add_argument("--quiet", action="store_true", help="print only results and errors")

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see --help)")


def add_model(parser: ArgumentParser, several: bool = False, to_train: bool = False) -> None:
    add = parser.add_argument_group("the model, and how it was trained to be fed").add_argument
    models = "resnet50, resnet18, keras, a Keras file, a SavedModel folder,\nor FILE.py:FUNCTION"
    if to_train:
        models = (
            "harden this: a Keras 3 file or FILE.py:FUNCTION;\nor start from resnet18 or resnet50"
        )
    if several:
        add(
            "--model",
            type=model,
            nargs="+",
            action="extend",
            help=f"{models}; or several (resnet50)",
        )
    else:
        add("--model", type=model, required=not to_train, help=models)
    add("--classes", type=existing, metavar="FILE", help="its class names, in order")
    add("--input-range", type=float, nargs=2, metavar=("LO", "HI"), help="its black and white")
    add("--preprocess", choices=PRESETS, help="or the mode of Keras's preprocess_input")
    add("--mean", type=fraction, nargs="+", metavar="M", help="or R G B of 0-1 pixels, with --std")
    add("--std", type=fraction, nargs="+", metavar="S", help="R G B, or one value for all")
    add("--bgr", action="store_true", help="it was trained on OpenCV's order of channels")
    add("--crop", type=fraction, metavar="F", help="keep proportions, and take this central part")
    side, hwc = whole_number(1, 4096), ("H", "W", "C")
    add("--input-shape", type=side, nargs=3, metavar=hwc, help="if it does not declare its size")
    add("--insist", action="store_true", help="go on even if another pipeline looks right")


def pipeline(args: argparse.Namespace) -> dict[str, Any]:
    """Those flags as the arguments of `load_classifier`, checked before any slow work."""
    declared(args.input_range, args.preprocess, args.mean, args.std)
    check_crop(args.crop)
    return {name: getattr(args, name) for name in PIPELINE_DEFAULTS}


def model_files(args: argparse.Namespace) -> list[PathLike | None]:
    """What no output may replace."""
    models = [args.model] if isinstance(args.model, str) else args.model or []
    return [*map(named_file, models), args.classes]


def model(text: str) -> str:
    if not is_imagenet(text) and not (file := named_file(text)).exists():
        hint = "; the built-in ones are resnet50 and resnet18" * (not file.suffix)
        raise argparse.ArgumentTypeError(f"there is no model file {file}{hint}")
    return text


def add_data(parser: ArgumentParser) -> None:
    forms = "an .npz file, a folder of IDX files, or a folder of class folders (MNIST)"
    parser.add_argument("--data", type=existing, metavar="PATH", help=forms)


def existing(text: str) -> Path:
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"there is no file or folder {text}")
    return Path(text)


def fraction(text: str) -> float:
    """An argument such as `0.1`, `2/255` or `0.25/255`."""
    above, stroke, below = text.partition("/")
    try:
        return float(above) / float(below if stroke else 1)
    except ValueError, ZeroDivisionError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number like 0.1 or 2/255") from None


def share(text: str) -> float:
    """An argument such as `90%`, `90` or `0.9`. A bare 1 is all of it."""
    value = fraction(text.removesuffix("%"))
    value /= 100 if text.endswith("%") or value > 1 else 1
    if not 0 <= value <= 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a share like 90% or 0.9")
    return value


def whole_number(lowest: int, highest: int = 2**31 - 1) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not lowest <= int(text) <= highest:
            message = f"{text!r} is not a whole number from {lowest} to {highest:,}"
            raise argparse.ArgumentTypeError(message)
        return int(text)

    return parse
