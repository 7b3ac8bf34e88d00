"""The flags that several commands share, and the types of their values."""

import argparse
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import NoReturn

from ..errors import InputError


class ArgumentParser(argparse.ArgumentParser):
    """Has `--quiet`, and reports a bad argument in one line, like any other bad input."""

    def __init__(self, description: str | None) -> None:
        super().__init__(description=description, formatter_class=argparse.RawTextHelpFormatter)
        self.add_argument("--quiet", action="store_true", help="print only results and errors")

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see --help)")


def add_model(parser: ArgumentParser, *, photos: bool) -> None:
    add, files = parser.add_argument, "a .keras or .h5 model"
    if photos:
        add("--model", default="resnet50", help=f"resnet50, its .safetensors, keras, or {files}")
    else:
        add("--model", type=existing, required=True, help=files)
    add("--input-range", type=float, nargs=2, metavar=("LO", "HI"), help="its black and white")
    add("--classes", type=existing, metavar="FILE", help="its class names, one a line, in order")


def add_data(parser: ArgumentParser) -> None:
    forms = "an .npz file, a folder of IDX files, or a folder of class folders (MNIST)"
    parser.add_argument("--data", type=existing, metavar="PATH", help=forms)


def existing(text: str) -> Path:
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"there is no file or folder {text}")
    return Path(text)


def fraction(text: str) -> float:
    """An argument such as `0.1` or `2/255`."""
    try:
        return float(Fraction(text)) if "/" in text else float(text)
    except (ValueError, ZeroDivisionError):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number like 0.1 or 2/255") from None


def whole_number(lowest: int, highest: int = 2**31 - 1) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not lowest <= int(text) <= highest:
            message = f"{text!r} is not a whole number from {lowest} to {highest:,}"
            raise argparse.ArgumentTypeError(message)
        return int(text)

    return parse
