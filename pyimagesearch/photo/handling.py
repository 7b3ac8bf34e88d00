"""What commonly happens to a photo, drawn at random: the views of `--sturdy`."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..adversary import Search
from ..attacks.stopping import Streak
from ..attacks.transfer import push
from ..classifier import Classifier
from ..images import RESIZERS, fit
from .views import Canvas, CanvasViews, View

_STANDARD_CROP = 224 / 256
_LEAST_SIDE, _LEAST_SCALE, _LEAST_QUALITY = 0.8, 2 / 3, 75
_UNHANDLED = 0.12  # of the steps: what handling would filter out can spoil the file as it is
_SCALERS = [name for name in RESIZERS if name.endswith(("linear", "area", "cubic", "Lanczos"))]

SEARCH = Search(
    loss_and_gradient=push,
    first_step=0.6,
    decay=lambda step, steps: 1 / (1 + step / 20),
    beta_1=0.7,
    beta_2=0.99,
    stop=Streak,
)


def _crop(view: View, rng: np.random.Generator, mildness: float) -> View:
    whole = np.array(view.pixels.shape[:2])
    size = np.ceil(whole * rng.uniform(_LEAST_SIDE, 1, 2)).astype(int)
    top, left = rng.integers(whole - size + 1)
    return view.cropped(np.s_[top : top + size[0], left : left + size[1]])


def _scale(view: View, rng: np.random.Generator, mildness: float) -> View:
    share = _LEAST_SCALE + (1 - _LEAST_SCALE) * rng.uniform(0, mildness)
    *sides, channels = view.pixels.shape
    shape = (*np.ceil(np.multiply(sides, share)).astype(int), channels)
    return view._replace(pixels=fit(view.pixels, shape, rng.choice(_SCALERS)))


def _jpeg(view: View, rng: np.random.Generator, mildness: float) -> View:
    return view.as_jpeg(round(_LEAST_QUALITY + (100 - _LEAST_QUALITY) * rng.uniform(0, mildness)))


_KINDS = {"crop": _crop, "scaling": _scale, "JPEG": _jpeg}
_TRIALS = 6  # of each kind, and twice as many chains


def _handled(view: View, kinds: Sequence[str], rng: np.random.Generator, mildness: float) -> View:
    for kind in kinds:
        view = _KINDS[kind](view, rng, mildness)
    return view


def _chain(rng: np.random.Generator) -> list[str]:
    """Two or three kinds, in any order."""
    return rng.permutation([*_KINDS])[: rng.integers(2, 4)].tolist()


def trials(
    pixels: np.ndarray, model: Classifier, rng: np.random.Generator
) -> Iterator[tuple[str, np.ndarray]]:
    """Views to judge a file by, each with its kind."""
    shape = model.photo_shape
    yield "standard crop", fit(pixels, shape, crop=_STANDARD_CROP)
    for _ in range(_TRIALS):
        for name in (*_KINDS, *["one after another"] * 2):
            view = _handled(View(pixels), [name] if name in _KINDS else _chain(rng), rng, 1)
            yield name, fit(view.pixels, shape, crop=model.crop)


class OneAtRandom(CanvasViews):
    """One view a step. With `handling`, it is mostly of a harsh kind."""

    def __init__(self, canvases: list[Canvas], rng: np.random.Generator, handling: bool) -> None:
        super().__init__(canvases)
        self.rng, self.handling, self.blurred = rng, handling, handling

    def of(self, canvas: Canvas, pixels: np.ndarray, model: Classifier) -> list[View]:
        rng, view, crop = self.rng, View(pixels), model.crop
        if quality := canvas.qualities[rng.integers(len(canvas.qualities))]:
            view = view.as_jpeg(quality)
        if self.handling and rng.random() > _UNHANDLED:
            view = _handled(view, _chain(rng), rng, mildness=0.5)
            if view.box[1].min() == 1 and rng.random() < 0.5:
                crop = _STANDARD_CROP
        return [view.fitted(model.photo_shape, crop, rng.choice(canvas.resizers(model)))]
