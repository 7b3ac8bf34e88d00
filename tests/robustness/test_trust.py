"""Each reason for which an evaluation gives no figure, and each warning."""

import keras
import numpy as np
import pytest
from helpers import write_class_folders
from keras import layers, ops

from pyimagesearch.classifier import Classifier
from pyimagesearch.datasets import load_data
from pyimagesearch.errors import InputError
from pyimagesearch.robustness import evaluate


def around(model, before=lambda x: x, after=lambda z: z):
    """The digit model between two functions. The second gets its logits."""
    image, logits = keras.Input((28, 28, 1)), keras.Model(model.inputs[0], model.layers[-2].output)
    return Classifier(keras.Model(image, after(logits(before(image)))), (0, 1))


NOISE = layers.Lambda(lambda x: x + 0.1 * keras.random.normal(ops.shape(x)), (28, 28, 1))
FAULTS = {
    "NaN or infinite": {"after": lambda z: z * np.nan},
    "outputs are random": {"before": NOISE},
    "rest of its batch": {"before": lambda x: x - ops.mean(x, axis=0, keepdims=True)},
    "do not follow its logits": {"after": lambda z: ops.sigmoid(z + 100)},
    "gradient is zero": {"before": lambda x: ops.round(x * 255) / 255},
    "has no gradient": {"before": layers.Resizing(28, 28, "area")},
    "another order": {"after": lambda z: ops.roll(z, 1, axis=1)},
    "no better than guessing": {"before": lambda x: 0 * x},
    "no class 9": {"after": lambda z: z[:, :9]},
}


@pytest.mark.parametrize("cause", FAULTS)
def test_refusals(digit_model, digit_classifier, digits, cause):
    faulty = around(digit_model, **FAULTS[cause])
    with pytest.raises(InputError, match=cause):
        evaluate(faulty, digits)
    cause = cause.replace("no class 9", "same 10 classes")
    with pytest.raises(InputError, match=f"source model: .*{cause}"):
        evaluate(digit_classifier, digits, source=faulty)


def test_fewer_class_folders_than_the_model_has_classes(digit_classifier, digits):
    write_class_folders("data", digits[0], digits[1] % 3, "abc")
    with pytest.raises(InputError, match="names 3 classes and the model has 10"):
        evaluate(digit_classifier, load_data("data").test)


def test_warnings(digit_model, digit_classifier, digits):
    def first_warning(classifier, images, labels):
        return evaluate(classifier, (images, labels), attacks=["fgsm"]).warnings[0]

    images, labels = digits
    partly_random = np.where(np.arange(200) < 70, labels, np.random.permutation(labels))
    assert "not far above guessing" in first_warning(digit_classifier, images, partly_random)
    assert "all of one class" in first_warning(
        digit_classifier, images[labels == 1], labels[labels == 1]
    )
    assert first_warning(digit_classifier, *digits).startswith("only fgsm ran")

    def blind_to_thin_digits(x):
        return ops.where(ops.mean(x, (1, 2, 3), keepdims=True) < 0.09, ops.stop_gradient(x), x)

    assert "gradient is zero" in first_warning(around(digit_model, blind_to_thin_digits), *digits)
