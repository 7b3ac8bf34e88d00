"""What the four commands share: arguments, messages, exit status and a quiet TensorFlow."""

import argparse
import functools
import gc
import io
import os
import sys
import tempfile
import webbrowser
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TextIO

import numpy as np
from PIL import Image, ImageShow

from ..errors import InputError
from ..utils import imagenet_names
from ..zoo.hub import is_imagenet
from .class_names import names_for, read_class_names

if TYPE_CHECKING:
    from ..classifier import Classifier

Arguments = Sequence[str] | None


class Parser(argparse.ArgumentParser):
    """Takes an argument a line, and reports a bad one in a line, like any other bad input."""

    def __init__(self, description: str | None) -> None:
        super().__init__(description=description, formatter_class=argparse.RawTextHelpFormatter)
        self.add("--quiet", "print only results and errors", action="store_true")

    def add(self, usage: str, help: str, **options: Any) -> None:
        """`usage` is as `--help` shows it: "-i --input PATH", or "--input-range LO HI"."""
        flags = [word for word in usage.split() if word.startswith("-")]
        if values := usage.split()[len(flags) :]:
            options["metavar"] = tuple(values) if len(values) > 1 else values[0]
        self.add_argument(*flags, help=help, **options)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see --help)")

    def add_model(self, *, photos: bool) -> None:
        if photos:
            help = "resnet50 (default), its .safetensors file, keras, or a .keras or .h5 model"
            self.add("--model NAME_OR_FILE", help, default="resnet50")
        else:
            self.add("--model FILE", "a .keras or .h5 model", type=existing, required=True)
        self.add("--input-range LO HI", "your model's black and white", type=float, nargs=2)
        self.add("--classes FILE", "your model's class names, one a line, in order", type=existing)

    def add_data(self) -> None:
        help = "an .npz file, a folder of IDX files, or a folder of class folders (MNIST)"
        self.add("--data PATH", help, type=existing)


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


class _Outlet:
    """A stream whose reader may leave, as `head` does. The work and its files go on."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        try:
            self.stream.write(text)
            self.stream.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.stream.fileno())
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


def command(main: Callable[[Arguments], int]) -> Callable[..., int]:
    """Turn bad input into one line on stderr and exit status 2, and Ctrl-C into status 130."""

    @functools.wraps(main)
    def guarded(arguments: Arguments = None) -> int:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a name that it cannot show is no error
            sys.stdout.reconfigure(errors="backslashreplace")
        with redirect_stdout(_Outlet(sys.stdout)), redirect_stderr(_Outlet(sys.stderr)):
            try:
                return main(arguments)
            except (InputError, OSError) as error:
                complain(error)
                return 2
            except KeyboardInterrupt as interrupt:
                complain(str(interrupt) or "interrupted")
                return 130

    return guarded


def complain(problem: object) -> None:
    print("[ERROR]", " ".join(str(problem).splitlines()), file=sys.stderr)


def info(message: str, quiet: bool = False) -> None:
    if not quiet:
        print("[INFO]", message, flush=True)


@contextmanager
def picture(path: Path | None, show: bool) -> Iterator[Path]:
    """Yield where to draw a figure. With `show`, a viewer then opens it, and nothing waits."""
    path = path or Path(tempfile.mkdtemp()) / "figure.png"  # the viewer outlives the command
    yield path
    if not show:
        return
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ):
        info(f"there is no display; the picture is {path}")
    elif path.suffix.lower() in (".svg", ".pdf"):
        webbrowser.open(path.absolute().as_uri())
    elif not ImageShow.show(Image.open(path)):
        info(f"there is no picture viewer; the picture is {path}")


def load_photo_model(args: argparse.Namespace) -> tuple["Classifier", tuple[str, ...]]:
    """The model that a photo script's arguments name, and the names of its classes."""
    names = known_names(args)
    kind = "pre-trained ResNet50 model" if is_imagenet(args.model) else args.model
    info(f"loading {kind}...", args.quiet)
    start_tensorflow()
    from ..zoo import load_classifier

    classifier = load_classifier(args.model, args.input_range)
    if not is_imagenet(args.model):
        height, width, channels = shape = classifier.photo_shape
        # A model that gives NaN for any picture is refused once, and not for each photo.
        classifier.probabilities(np.random.default_rng(0).random((1, *shape)))
        seen_as = f"{width}x{height} {'RGB' if channels == 3 else 'grey'}"
        low, high = classifier.input_range
        info(f"photos are stretched to {seen_as}, and fed as {low:g} to {high:g}", args.quiet)
    return classifier, names_for(classifier.classes, names)


def known_names(args: argparse.Namespace) -> tuple[str, ...] | None:
    """The class names, if they can be told before the model is loaded."""
    if args.classes:
        return read_class_names(args.classes)
    return imagenet_names() if is_imagenet(args.model) else None


def start_tensorflow() -> None:
    """Import TensorFlow without its start-up chatter. Commands do so after checking arguments."""
    if "tensorflow" in sys.modules:
        return
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    stderr = os.dup(2)  # some of the chatter comes from C++, before that level is read
    with Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    gc.disable()  # the import makes a million objects and no garbage
    try:
        import tensorflow as tf

        tf.config.list_physical_devices()
        tf.get_logger().setLevel("ERROR")
    finally:
        gc.freeze()
        gc.enable()
        os.dup2(stderr, 2)
        os.close(stderr)
