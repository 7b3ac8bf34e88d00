"""On large images the cascade saves long runs. It must still reach a known optimum."""

import keras
import numpy as np
from helpers import linear_model

from pyimagesearch.classifier import Classifier
from pyimagesearch.robustness import evaluate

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


def test_square_still_sees_past_a_useless_gradient():
    image = keras.Input(SHAPE)
    brightness = keras.ops.mean(keras.ops.round(image * 255) / 255, axis=(1, 2, 3))
    model = keras.Model(image, keras.ops.stack([brightness, 0 * brightness + 0.365], axis=1))
    data = np.full((2, *SHAPE), 0.5), [0, 0]
    (result,) = evaluate(Classifier(model, (0, 1)), data, 0.15, checks=False).results
    assert (result.after["apgd-t"], result.after["square"]) == (1, 0)
