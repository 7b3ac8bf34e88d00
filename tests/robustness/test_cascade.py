"""The cascade saves long runs where it can. It must still reach a known optimum."""

import keras
import numpy as np
from helpers import linear_model, linear_problem

from pyimagesearch.budget import Budget
from pyimagesearch.classifier import Classifier
from pyimagesearch.robustness import evaluate
from pyimagesearch.robustness.cascade import Chunk

SHAPE = (96, 96, 3)


def test_a_linear_models_optimum():
    rng = np.random.default_rng(0)
    kernel, images = rng.normal(size=(np.prod(SHAPE), 6)), rng.uniform(0.3, 0.7, (12, *SHAPE))
    logits = (images.reshape(12, -1) - 0.5) @ kernel
    labels = logits.argmax(axis=1)
    reach = np.abs(kernel[:, :, None] - kernel[:, None]).sum(axis=0)[labels] + 1e-9
    gaps = logits.max(axis=1, keepdims=True) - logits
    needed = np.where(gaps > 0, gaps / reach, np.inf).min(axis=1)
    eps = float(np.median(needed))
    classifier = Classifier(linear_model(kernel, -0.5 * kernel.sum(axis=0), SHAPE), (0, 1))
    (result,) = evaluate(classifier, (images, labels), eps, checks=False, proofs=False).results
    assert np.array_equal(result.robust, needed > eps)


def test_doubling_waves_reach_images_that_break_far_down_the_ranking():
    classifier, images, labels, _ = linear_problem(3, "linf")

    def reached(places, **options):
        chunk = Chunk(classifier, classifier, images, labels, np.random.default_rng(0), Budget(0))
        rows, met = chunk.open_rows(), []

        def work(wave):
            met.extend(wave)
            chunk.standing[np.intersect1d(wave, rows[places])] = False

        chunk.in_waves(0.05, work, rows, **options)
        assert met == rows[: len(met)].tolist()
        return len(met)

    assert reached([1, 20, 40]) == reached([], doubling=True) == 16
    assert (reached([1], doubling=True), reached([1, 20, 40], doubling=True)) == (32, 100)


def test_square_still_sees_past_a_useless_gradient():
    image = keras.Input(SHAPE)
    brightness = keras.ops.mean(keras.ops.round(image * 255) / 255, axis=(1, 2, 3))
    model = keras.Model(image, keras.ops.stack([brightness, 0 * brightness + 0.365], axis=1))
    data = np.full((2, *SHAPE), 0.5), [0, 0]
    (result,) = evaluate(Classifier(model, (0, 1)), data, 0.15, checks=False).results
    assert (result.after["apgd-t"], result.after["square"]) == (1, 0)


def test_square_finishes_what_a_partial_gradient_began():
    """The gradient sees the left half, and gets further than a short Square but not far enough."""
    image = keras.Input((16, 16, 1))
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (16, 8, 1)).astype("f")
    seen = keras.ops.mean((image[:, :, :8] - 0.5) * signs, axis=(1, 2, 3))
    hidden = keras.ops.stop_gradient(keras.ops.mean(image[:, :, 8:] - 0.5, axis=(1, 2, 3)))
    model = keras.Model(image, keras.ops.stack([0 * seen + 0.116, seen + hidden / 4], axis=1))
    data = np.full((4, 16, 16, 1), 0.5), [0] * 4
    (result,) = evaluate(Classifier(model, (0, 1)), data, 0.1, checks=False).results
    assert (result.after["min-norm"], result.after["square"]) == (1, 0)
