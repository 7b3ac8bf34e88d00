"""The attack tutorial: Adam changes a photo until the model is sure of the class that you chose."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .budget import whole_levels
from .classifier import Classifier
from .errors import InputError
from .losses import check_classes, margin, or_runner_up, per_image_classes
from .speed.imports import keras, tf
from .speed.traces import compiled
from .zoo import like_resnet50

# A level is one step of an 8-bit pixel. The loop counts in levels, as the tutorial does.
EPS = 2 / 255
CONFIDENCE = 0.99
FIRST_STEP = 1.1  # the default learning rate is this times the budget, so one step can spend it
FAR_ENOUGH = 3.0  # this cross-entropy leaves the original class 5%


def clip_eps(tensor: Any, eps: float) -> tf.Tensor:
    """Clip every value of `tensor` to [-eps, eps]."""
    return tf.clip_by_value(tensor, -eps, eps)


@compiled  # like tf.function
def loss_and_gradient(model: Classifier, adversary: Any, classIdx: Any, target: Any) -> tuple:
    """For each image: the loss, its gradient and, for the stop, the target's lead and odds."""
    sccLoss = tf.nn.sparse_softmax_cross_entropy_with_logits
    with tf.GradientTape() as tape:
        tape.watch(adversary)
        logits = model.forward(adversary / 255)  # `preprocess_input`, then all but the softmax
        target = or_runner_up(target, logits, classIdx)  # untargeted: the likeliest wrong class

        # Unbounded, the first term would cancel a part of the second, and a third class could win.
        originalLoss = -tf.minimum(sccLoss(classIdx, logits), FAR_ENOUGH)
        targetLoss = sccLoss(target, logits)
        totalLoss = tf.where(classIdx == target, 0.0, originalLoss) + targetLoss

        logOdds = -targetLoss - tf.math.log(-tf.math.expm1(-targetLoss))  # log(p / (1 - p))
        if model.has_sigmoids(adversary):  # no softmax, so the winner may still score low
            logOdds = tf.gather(logits, target, batch_dims=1)
            totalLoss -= tf.math.log_sigmoid(logOdds)
    gradient = tape.gradient(totalLoss, adversary)
    return totalLoss, gradient, margin(logits, classIdx, target), logOdds


def print_step(step: int, loss: dict[int, float], last: bool) -> None:
    if step % 20 == 0 or last:
        print(f"step: {step}, loss: {np.mean([*loss.values()])}...", flush=True)


def generate_targeted_adversaries(
    model: keras.Model | Classifier,
    baseImage: Any,
    delta: tf.Variable,
    classIdx: Any,
    target: Any,
    steps: int = 500,
    *,
    eps: float = EPS,
    confidence: float = CONFIDENCE,
    learning_rate: float | None = None,
    views: Views | None = None,
    on_step: Callable[[int, dict[int, float], bool], None] = print_step,
) -> tf.Variable:
    """Set `delta`, in whole levels, so that `model` takes `baseImage + delta` for `target`.

    model: like Keras's ResNet50, which takes the output of `preprocess_input`; or a `Classifier`.
    baseImage, delta: a batch of RGB images in 0-255, and a variable of the same shape.
    classIdx, target: the class to leave and the class to reach, for all images or for each.
        With a target of None, any wrong class will do.
    steps, confidence: an image is done after that many steps, or once the model is that sure.
    eps: the largest change, as a share of the pixel range.
    learning_rate: Adam's first step in levels; by default a little over the budget.
    views: what the model is shown of the sum, such as a JPEG of it; by default the rounded pixels.
    on_step: gets each step's number, the loss of each unfinished image, and whether it is the last.
    """
    model = model if isinstance(model, Classifier) else like_resnet50(model)
    if np.ndim(baseImage) != 4 or np.shape(baseImage) != delta.shape:
        raise InputError("baseImage and delta must both be (n, height, width, channels)")
    classIdx, target = (per_image_classes(given, len(baseImage)) for given in (classIdx, target))
    check_classes(model.classes, classIdx, target)
    views, levels = views or Views(baseImage), whole_levels(eps)
    rate, step = learning_rate or FIRST_STEP * levels, 0
    optimizer = keras.optimizers.Adam(
        learning_rate=lambda: rate * _decay(step),  # asked for anew at each step of the loop
        beta_1=0.3,  # short memories suit an attack that is over in a dozen steps
        beta_2=0.5,
        epsilon=1e-20,  # the gradient for one level can be smaller than the usual epsilon
    )
    delta.assign(clip_eps(delta, levels))
    best = _Best(delta.numpy(), confidence)
    rows = np.arange(len(classIdx))  # the images that are not done yet

    for step in range(steps + 1):
        adversary = views.render(delta.numpy(), rows)  # baseImage + delta, as a file would hold it
        goals = (classes[rows].repeat(views.count) for classes in (classIdx, target))
        totalLoss, gradient, lead, logOdds = loss_and_gradient(model, adversary, *goals)

        done = best.update(delta.numpy(), rows, lead, logOdds)
        last = all(done) or step == steps
        on_step(step, dict(zip(rows, totalLoss.reshape(len(rows), -1).mean(1), strict=True)), last)
        if last:
            break

        optimizer.apply_gradients([(views.pull_back(gradient, rows), delta)])
        delta.assign(clip_eps(delta, levels))
        rows = rows[~done]

    delta.assign(clip_eps(views.rounded(best.delta), levels))
    return delta


class Views:
    """The default view: the rounded pixels. The command passes those of `photo/views.py`."""

    count = 1  # for each image

    def __init__(self, baseImage: Any) -> None:
        self.base = np.asarray(baseImage, np.float32)

    def render(self, delta: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """(len(rows) * count, height, width, channels) in 0-255, for these rows of the batch."""
        return np.rint(self.base[rows] + delta[rows]).clip(0, 255)

    def pull_back(self, gradient: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """From the gradient for those images to one for `delta`, as if rounding changed nothing."""
        whole = np.zeros_like(self.base)
        whole[rows] = np.where(np.isnan(gradient), 0, gradient)
        return whole

    def rounded(self, delta: np.ndarray) -> np.ndarray:
        """What is left of `delta` in the file."""
        return np.rint(self.base + delta).clip(0, 255) - self.base


class _Best:
    """Each image's best delta so far, judged by its worst view."""

    def __init__(self, delta: np.ndarray, confidence: float) -> None:
        self.delta, self.progress = delta, np.full(len(delta), -np.inf)
        # The confidence as log-odds, with room for rounding
        self.needed = np.log((confidence + 1e-7) / (1 - confidence + 1e-7)) + 1e-3

    def update(self, delta: np.ndarray, rows: np.ndarray, lead: Any, logOdds: Any) -> np.ndarray:
        """Returns which rows are done: the target wins, and with enough confidence."""
        progress = np.minimum(lead, logOdds - self.needed).reshape(len(rows), -1).min(axis=1)
        better = rows[progress > self.progress[rows]]
        self.delta[better] = delta[better]
        self.progress[rows] = np.fmax(progress, self.progress[rows])
        return progress > 0


def _decay(step: int) -> float:
    """From 1: most of the rate is gone within ten steps, and a fifth lasts for hard images."""
    return (0.9 / (1 + step / 3) + 0.2 / (1 + step / 150)) / 1.1


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What the attack script's flags ask for, as `photo.attack_photos` takes it."""

    eps: float | None = None  # `EPS` if not given; with `smallest` it is a ceiling, and 1
    confidence: float | None = None  # `CONFIDENCE`, but 0 for the smallest untargeted change
    steps: int = 500
    learning_rate: float | None = None  # in levels
    smallest: bool = False  # find the fewest levels that reach the goal
    keep_size: bool = False  # change the photo at its own size, for any usual resizer
    suffix: str = ".png"  # the format of the file
    jpeg_quality: int | None = None  # of a JPEG file (95), or of a copy that a PNG has to survive
    mask: np.ndarray | None = None  # (height, width), nonzero where pixels may change

    def __post_init__(self) -> None:
        whole_levels(self.eps or 0)
        if not 0 <= (self.confidence or 0) <= 1:
            raise InputError(f"confidence runs from 0 to 1, such as 0.99, not {self.confidence:g}")
        if self.steps < 0:
            raise InputError(f"steps must be 0 or more, not {self.steps}")
        if self.learning_rate is not None and not 0 < self.learning_rate < np.inf:
            raise InputError(f"the learning rate must be above 0, not {self.learning_rate:g}")
        if self.jpeg_quality not in (None, *range(1, 101)):
            raise InputError(f"JPEG quality runs from 1 to 100, not {self.jpeg_quality}")

    def budget_and_confidence(self, targeted: bool) -> tuple[int, float]:
        """With the defaults filled in. The budget is in levels."""
        eps, confidence = (1, CONFIDENCE * targeted) if self.smallest else (EPS, CONFIDENCE)
        eps = eps if self.eps is None else self.eps
        return whole_levels(eps), confidence if self.confidence is None else self.confidence
