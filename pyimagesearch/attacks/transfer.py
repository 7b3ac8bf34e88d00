"""Examples for models that the attack cannot see: the loop of `adversary.py`, with wild views.

A change that works however the image is zoomed, cut up or tinted has to look a little like another
class, and cannot rest on one model's quirks. The views follow Xie et al., "Improving
Transferability of Adversarial Examples with Input Diversity" (2019), and Wang et al., "Boosting
Adversarial Transferability by Block Shuffle and Rotation" (2024).
"""

from functools import partial
from typing import Any

import numpy as np

from ..adversary import Search, Settings, generate_targeted_adversaries
from ..budget import Budget, unit, usable
from ..classifier import Classifier
from ..losses import NO_TARGET, cross_entropy, margin, per_image_classes
from ..speed.imports import tf
from ..speed.traces import compiled
from .goals import measure_margin
from .loop import Found
from .stopping import Stop
from .views import Rendered, Views

_ZOOMS = (0.6, 1.9)
_STRETCH = 0.2  # of one side, as a logarithm
_TINT = 0.3  # of the contrast
_NOISE = 1.0  # times the budget
_FULL_SIDE = 128  # pixels. A smaller image has less to spare, and is distorted less.


@compiled
def push(model: Classifier, adversary: Any, classIdx: Any, target: Any) -> tuple:
    """Like `loss_and_gradient`, but the loss never flattens and every view counts the same."""
    with tf.GradientTape() as tape:
        tape.watch(adversary)
        logits = model.forward(adversary / 255, smooth=True)
        loss = -cross_entropy(logits, classIdx, target)
    gradient = tape.gradient(loss, adversary)
    size = tf.reduce_mean(tf.abs(gradient), [1, 2, 3], keepdims=True)
    return loss, tf.math.divide_no_nan(gradient, size), margin(logits, classIdx, target), -loss


SEARCH = Search(
    loss_and_gradient=push,
    first_step=1.2,
    decay=lambda step, steps: 1 - step / (steps + 1),
    beta_1=0.7,
    beta_2=0.99,
    stop=Stop,
)


class Distorted(Views):
    """Other `views`, distorted afresh at each step."""

    def __init__(self, views: Views, eps: float, rng: np.random.Generator) -> None:
        self.base, self.views, self.noise, self.rng = views.base, views, _NOISE * 255 * eps, rng

    def render(self, model: Classifier, delta: np.ndarray, rows: np.ndarray) -> Rendered:
        images, pull_back = self.views.render(model, delta, rows)
        count, height, width, channels = images.shape

        def draw(*shape: int) -> np.ndarray:
            return 2 * self.rng.random((count, *shape), np.float32) - 1

        strength = min(height / _FULL_SIDE, width / _FULL_SIDE, 1)
        zoom, tint = np.exp(self.rng.uniform(*np.log(_ZOOMS), size=(count, 1))), _TINT * strength
        down = _resampling(height, zoom, strength, self.rng, may_mirror=False)
        across = _resampling(width, zoom, strength, self.rng, may_mirror=True)
        contrast = 1 + tint * draw(1, 1, 1) + tint / 2 * draw(1, 1, channels)
        tinted = (images - np.float32(128)) * contrast + 128 + 100 * tint * draw(1, 1, 1)
        tinted += strength * self.noise * draw(height, width, channels)

        def undistort(gradient: np.ndarray) -> np.ndarray:
            return pull_back(contrast * _resampled(gradient, down.mT, across.mT))

        return _resampled(tinted, down, across), undistort

    def rounded(self, delta: np.ndarray) -> np.ndarray:
        return self.views.rounded(delta)


def _resampling(
    side: int, zoom: Any, strength: float, rng: np.random.Generator, may_mirror: bool
) -> np.ndarray:
    """(n, side, side): along one side, how much of each old pixel goes into each new one."""
    draw = partial(rng.uniform, size=zoom.shape)
    zoom, pixels = (zoom * np.exp(_STRETCH * draw(-1, 1))) ** strength, np.arange(side)
    places = (pixels + 0.5) / zoom + draw(0, 1) * (side - side / zoom)  # of the new, among the old
    # Half the time, it is cut into two parts that change places.
    is_cut = (draw(0, 2) < strength**2) & (places > 0) & (places < side)
    places = np.where(is_cut, (places + draw(0, side)) % side, places)
    places = np.where(may_mirror & (draw(0, 2) < strength**2), side - places, places)
    reach = np.maximum(1 / zoom, 1)[..., None]
    weights = np.float32(1 - np.abs(places[..., None] - 0.5 - pixels) / reach).clip(0)
    return weights / weights.sum(axis=2, keepdims=True).clip(1)


def _resampled(images: np.ndarray, down: np.ndarray, across: np.ndarray) -> np.ndarray:
    return tf.einsum("nwj,nhjc->nhwc", across, tf.einsum("nhi,nijc->nhjc", down, images)).numpy()


def transfer(
    classifier: Classifier,
    images: np.ndarray,
    labels: np.ndarray,
    eps: float,
    *,
    norm: str = "linf",
    seed: int | np.random.Generator = 0,
) -> Found:
    """What `--transfer` does to a photo, for 0-1 images and any budget."""
    labels = per_image_classes(labels, len(images))
    levels, _, steps = Settings(transfer=True).filled_in(targeted=False)
    views = _InBudget(images, Budget(eps, norm), levels)
    each_value = eps / views.budget.widest(images[0].size)
    delta = generate_targeted_adversaries(
        classifier,
        views.base,
        tf.Variable(tf.zeros_like(views.base)),
        labels,
        None,
        steps,
        eps=levels / 255,
        views=Distorted(views, each_value, np.random.default_rng(seed)),
        search=SEARCH,
        on_step=lambda *_: None,
    )
    x = views.examples(delta.numpy(), np.arange(len(images)))
    return Found(x, measure_margin(classifier, x, labels, np.full_like(labels, NO_TARGET)))


class _InBudget(Views):
    """The loop counts in whole `levels`. Here they stand for the budget, and are not rounded."""

    def __init__(self, images: np.ndarray, budget: Budget, levels: int) -> None:
        self.base, self.budget, self.levels = np.asarray(images, np.float32), budget, levels

    def examples(self, delta: np.ndarray, rows: np.ndarray) -> np.ndarray:
        clean, change = self.base[rows], delta[rows] / self.levels
        if self.budget.norm == "l2":
            change = unit(usable(clean, change))
        return self.budget.project(clean, clean + self.budget.eps * change)

    def render(self, model: Classifier, delta: np.ndarray, rows: np.ndarray) -> Rendered:
        return 255 * self.examples(delta, rows), partial(self.spread, rows)

    def rounded(self, delta: np.ndarray) -> np.ndarray:
        return delta
