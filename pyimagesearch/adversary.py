"""The attack tutorial: Adam changes a photo until the model is sure of the class that you chose."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .attacks.stopping import Best, Stop
from .attacks.views import Views
from .budget import whole_levels
from .classifier import Classifier
from .errors import InputError, check_rate
from .losses import check_classes, margin, or_runner_up, per_image_classes
from .speed.imports import keras, tf
from .speed.traces import compiled
from .zoo import like_resnet50

# A level is one step of an 8-bit pixel. The loop counts in levels, as the tutorial does.
EPS = 2 / 255
STEPS, CONFIDENCE = 500, 0.99
FAR_ENOUGH = 3.0  # this cross-entropy leaves the original class 5%


def clip_eps(tensor: Any, eps: float) -> tf.Tensor:
    """Clip every value of `tensor` to [-eps, eps]."""
    return tf.clip_by_value(tensor, -eps, eps)


@compiled  # like tf.function
def loss_and_gradient(model: Classifier, adversary: Any, classIdx: Any, target: Any) -> tuple:
    """For each image: the loss, its gradient and, for the stop, the target's margin and odds."""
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


def _decay(step: int, steps: int) -> float:
    """From 1: most of the rate is gone within ten steps, and a fifth lasts for hard images."""
    brief, lasting = 9 / (1 + step / 3), 2 / (1 + step / 150)  # halved after 3 and 150 steps
    return (brief + lasting) / (9 + 2)


@dataclass(frozen=True)
class Search:
    """How the loop moves. These values suit views that are the same at every step."""

    loss_and_gradient: Callable[..., Any] = loss_and_gradient
    first_step: float = 1.1  # the learning rate, as a multiple of the budget: one step can spend it
    decay: Callable[[int, int], float] = _decay
    beta_1: float = 0.3  # short memories suit an attack that is over in a dozen steps
    beta_2: float = 0.5
    stop: type[Stop] = Best


def print_step(step: int, loss: dict[int, float], last: bool) -> None:
    if step % 20 == 0 or last:
        print(f"step: {step}, loss: {np.mean([*loss.values()])}...", flush=True)


def generate_targeted_adversaries(
    model: keras.Model | Classifier | Sequence[Classifier],
    baseImage: Any,
    delta: tf.Variable,
    classIdx: Any,
    target: Any,
    steps: int = STEPS,
    *,
    eps: float = EPS,
    confidence: float = CONFIDENCE,
    learning_rate: float | None = None,
    views: Views | None = None,
    search: Search | None = None,
    on_step: Callable[[int, dict[int, float], bool], None] = print_step,
) -> tf.Variable:
    """Set `delta`, in whole levels, so that `model` takes `baseImage + delta` for `target`.

    model: like Keras's ResNet50, which takes the output of `preprocess_input`; or a `Classifier`,
        or a list of them to fool at once.
    baseImage, delta: a batch of RGB images in 0-255, and a variable of the same shape.
    classIdx, target: the class to leave and the class to reach, for all images or for each.
        With a target of None, any wrong class will do. `classIdx` may have a row for each model.
    steps, confidence: an image is done after that many steps, once the model is that sure, or
        once it has stalled.
    eps: the largest change, as a share of the pixel range.
    learning_rate: Adam's first step in levels; by default a little over the budget.
    views: what the model is shown of the sum, such as a JPEG of it; by default the rounded pixels.
    search: how to step and when to stop, for views that are drawn at random.
    on_step: gets each step's number, the loss of each unfinished image, and whether it is the last.
    """
    _check(confidence, steps, learning_rate)
    if np.ndim(baseImage) != 4 or np.shape(baseImage) != delta.shape:
        raise InputError("baseImage and delta must both be (n, height, width, channels)")
    goals = [*_goals(model, classIdx, target, len(baseImage))]
    views, search, levels = views or Views(baseImage), search or Search(), whole_levels(eps)
    rate = learning_rate or search.first_step * levels
    optimizer = keras.optimizers.Adam(
        beta_1=search.beta_1,
        beta_2=search.beta_2,
        epsilon=1e-20,  # the gradient for one level can be smaller than the usual epsilon
    )
    delta.assign(clip_eps(delta, levels))
    best = search.stop(delta.numpy(), confidence, steps, may_stall=not learning_rate)
    rows = np.arange(len(baseImage))  # the images that are not done yet

    for step in range(steps + 1):
        gradient, totalLoss, margins, logOdds = _measure(goals, views, search, delta.numpy(), rows)
        done = best.update(delta.numpy(), rows, margins, logOdds)
        last = all(done) or step == steps
        on_step(step, dict(zip(rows, totalLoss.mean(axis=1), strict=True)), last)
        if last:
            break

        optimizer.learning_rate = rate * search.decay(step, steps)
        optimizer.apply_gradients([(gradient, delta)])
        delta.assign(clip_eps(delta, levels))
        rows = rows[~done]

    delta.assign(clip_eps(views.rounded(best.delta), levels))
    return delta


def _measure(goals: list[tuple], views: Views, search: Search, delta: Any, rows: Any) -> tuple:
    """The gradient for delta; and the loss, margin and odds, each of shape (rows, views)."""
    gradient, figures = np.zeros(delta.shape, np.float32), []
    for classifier, classIdx, target in goals:  # usually one model, and one view of an image
        adversary, pull_back = views.render(classifier, delta, rows)  # image + delta
        of_view = rows.repeat(len(adversary) // len(rows))  # the image that each view shows
        totalLoss, view_gradient, margins, logOdds = search.loss_and_gradient(
            classifier, adversary, classIdx[of_view], target[of_view]
        )
        gradient += pull_back(view_gradient)
        figures.append(np.reshape([totalLoss, margins, logOdds], (3, len(rows), -1)))
    return gradient, *np.concatenate(figures, axis=2)


def _check(confidence: float | None, steps: int | None, learning_rate: float | None) -> None:
    check_rate(learning_rate)
    if not 0 <= (confidence or 0) <= 1:
        raise InputError(f"confidence runs from 0 to 1, such as 0.99, not {confidence:g}")
    if (steps or 0) < 0:
        raise InputError(f"steps must be 0 or more, not {steps}")


def _goals(model: Any, classIdx: Any, target: Any, images: int) -> Iterator[tuple]:
    """Each model, with its class to leave and its class to reach for each image."""
    models = model if isinstance(model, Sequence) else [model]
    has_rows = np.shape(classIdx) == (len(models), images)
    target = per_image_classes(target, images)
    for number, each in enumerate(models):
        classifier = each if isinstance(each, Classifier) else like_resnet50(each)
        source = per_image_classes(classIdx[number] if has_rows else classIdx, images)
        check_classes(classifier.classes, source, target)
        yield classifier, source, target


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What the attack script's flags ask for, as `photo.attack_photos` takes it."""

    eps: float | None = None  # these three have the defaults of `filled_in`
    confidence: float | None = None
    steps: int | None = None
    learning_rate: float | None = None  # in levels
    smallest: bool = False  # find the fewest levels that reach the goal; eps is then a ceiling
    keep_size: bool = False  # change the photo at its own size, for any usual resizer
    sturdy: bool = False  # keep the class through crops, scaling and JPEG
    transfer: bool = False  # aim at models that the attack cannot see
    suffix: str = ".png"  # the format of the file
    jpeg_quality: int | None = None  # of a JPEG file (95), or of a copy that a PNG has to survive
    mask: np.ndarray | None = None  # (height, width), nonzero where pixels may change
    seed: int = 0  # for the random views of `sturdy` and `transfer`

    def __post_init__(self) -> None:
        whole_levels(self.eps or 0)
        _check(self.confidence, self.steps, self.learning_rate)
        if self.jpeg_quality not in (None, *range(1, 101)):
            raise InputError(f"JPEG quality runs from 1 to 100, not {self.jpeg_quality}")
        if self.smallest and self.transfer:
            raise InputError("--transfer spends its whole budget; leave out --smallest")

    def filled_in(self, targeted: bool) -> tuple[int, float, int]:
        """The budget in levels, the confidence and the steps."""
        eps, confidence, steps = EPS, CONFIDENCE, STEPS
        if self.sturdy:
            eps, confidence, steps = 8 / 255, CONFIDENCE if targeted else 0, 150
        if self.transfer:
            eps, confidence, steps = 16 / 255, 0, 200 if targeted else 70
        if self.smallest:
            eps, confidence = 1, CONFIDENCE if targeted else 0
        return (
            whole_levels(eps if self.eps is None else self.eps),
            confidence if self.confidence is None else self.confidence,
            steps if self.steps is None else self.steps,
        )
