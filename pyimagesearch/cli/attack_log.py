"""What the attack script says of its results: lines, JSON and a figure."""

import os
import shlex
import sys
import tempfile
import webbrowser
from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image, ImageShow

from ..budget import describe
from ..images import JPEG_SUFFIXES
from ..photo.results import STURDY_SHARE, Adversary
from . import complain, info
from .folders import PhotoList
from .photos import describe_class
from .wording import largest_change

FIGURE_ROWS = 6


@dataclass
class AttackLog:
    args: Namespace
    inputs: PhotoList
    outputs: Mapping[Path, Path]
    names: Sequence[str]
    drawn: list[Adversary] = field(default_factory=list)

    def record(self, path: Path, result: Adversary) -> None:
        self.inputs.records[path] = as_json(result, self.outputs[path], self.names)

    def print(self, path: Path, result: Adversary) -> None:
        start = f"{path}: " * self.inputs.many
        info(f"{start}label: {self.names[result.label]} confidence: {result.confidence:.2%}")
        print_details(result, self.names, self.args, start)
        if (self.args.figure or self.args.show) and len(self.drawn) < FIGURE_ROWS:
            self.drawn.append(result)

    def finish(self) -> int:
        """Returns the exit status."""
        self.inputs.print_counts()
        if self.args.transfer and self.inputs.saved:
            print_how_to_check(self.args.output)
        if self.drawn:
            draw(self.drawn, self.names, self.args.figure, self.args.show)
        return self.inputs.status()


def as_json(result: Adversary, output: Path, names: Sequence[str]) -> dict:
    keys = ("success", "confident", "target", "levels", "largest_change", "losses", "held")
    return {
        "output": str(output) if result.success else None,
        **describe_class(result.label, result.confidence, names),
        "before": describe_class(*result.before, names),
        "views": {view: describe_class(*seen, names) for view, seen in result.verdicts.items()},
        **{key: getattr(result, key) for key in keys},
        "models": {
            name: {
                **describe_class(*outcome.after, names),
                "before": describe_class(*outcome.goal.before, names),
                "success": outcome.success,
                "held": outcome.held,
                "handling": {kind: np.mean(held).item() for kind, held in outcome.trials.items()},
            }
            for name, outcome in result.models.items()
        },
    }


def print_details(result: Adversary, names: Sequence[str], args: Namespace, start: str) -> None:
    """What follows the label's line. For one photo of several it is brief, and has this `start`."""
    several = len(result.models) > 1
    for name, outcome in result.models.items():
        who, before = name if several else "the model", outcome.goal.before.label
        if result.target == before:
            info(f"{start}note: {who} already takes the photo for the target")
        elif outcome.goal.source != before:
            info(f"{start}note: {who} sees {names[before]} ({before}), not class {result.source}")
    shown = {name: x.after for name, x in result.models.items()} if start else result.verdicts
    for view, (label, confidence) in shown.items():
        info(f"  {view}: {names[label]} {confidence:.2%}", quiet=len(shown) == 1)
    for name, outcome in result.models.items():
        if outcome.trials:
            kinds = (f"{kind} {sum(held)}/{len(held)}" for kind, held in outcome.trials.items())
            share = f"held in {outcome.held:.0%} of fresh random views{f' on {name}' * several}"
            info(f"  {share}" if start else f"{share}: {', '.join(kinds)}")
    if not start:
        budget = "smallest budget found" if args.smallest and result.success else "budget"
        when = " before compression" if result.suffix in JPEG_SUFFIXES else ""
        info(f"{budget}{when}: eps {describe(result.levels / 255)}")
    if not start or result.suffix in JPEG_SUFFIXES:  # which may exceed the budget
        info(f"{'  ' * bool(start)}largest pixel change in the file: {largest_change(result)}")

    advice = f"try more --steps, or an --eps above {result.levels}/255"
    advice += ", or a larger mask" if args.mask else ""
    if not result.success:
        complain(f"{start}the goal was missed, so no file was written; {advice}")
    elif result.is_frail:
        info(f"{start}note: saved, but it held in under {STURDY_SHARE:.0%} of views; {advice}")
    elif not result.confident:
        advice = "this is the least that reaches the class" if args.smallest else advice
        info(f"{start}note: saved, but short of {result.wanted:.2%} confidence; {advice}")


def print_how_to_check(output: str) -> None:
    info("other models may well be fooled too, but that is not shown; to check one of your own:")
    info(f"  python predict_normal.py --image {shlex.quote(output)} --model MODEL")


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
