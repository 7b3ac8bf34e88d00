import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import linear_model
from keras import layers

from pyimagesearch.attacks import apgd
from pyimagesearch.bounds import is_provable, proved, worst_logits
from pyimagesearch.classifier import Classifier

TINY = {
    "dense": lambda: [layers.Flatten(), layers.Dense(8, "relu"), layers.Dense(3, "softmax")],
    "norm": lambda: [
        layers.Conv2D(4, 2, padding="same"),
        layers.BatchNormalization(),
        layers.ReLU(6.0),
        layers.MaxPooling2D(),
        layers.Flatten(),
        layers.Dropout(0.5),
        layers.Dense(3),
        layers.Softmax(),
    ],
    "no dense": lambda: [
        layers.Rescaling(-2, 1),
        layers.ZeroPadding2D(),
        layers.Conv2D(3, 2, activation="relu"),
        layers.AveragePooling2D(1),
        layers.Conv2D(3, 1),
        layers.GlobalAveragePooling2D(),
    ],
    "sigmoid": lambda: [
        layers.Flatten(),
        layers.Dense(4),
        layers.Activation("relu"),
        layers.Dense(1, "sigmoid"),
    ],
}


def tiny(stack):
    model = keras.Sequential([keras.Input((2, 2, 1)), *stack])
    for weight in model.weights:
        values = np.random.normal(size=weight.shape)
        weight.assign(np.abs(values) + 0.1 if "variance" in weight.name else values)
    return Classifier(model, (0, 1))


@pytest.mark.parametrize("name", TINY)
def test_no_point_of_a_fine_grid_escapes_the_bounds(name):
    classifier, eps = tiny(TINY[name]()), 0.05
    assert is_provable(classifier)
    images = np.random.random((10, 2, 2, 1)).astype("float32")
    labels = classifier.predict(images)
    bounds = worst_logits(classifier, tf.constant(images), tf.constant(labels, tf.int32), eps)
    offsets = np.reshape([*itertools.product(np.linspace(-eps, eps, 7), repeat=4)], (-1, 2, 2, 1))
    for image, label, bound in zip(images, labels, bounds.numpy(), strict=True):
        logits = classifier.logits((image + offsets).clip(0, 1))
        assert (logits - logits[:, [label]] <= bound).all()

    certain = proved(classifier, images, labels, eps)
    assert certain.any()
    assert not apgd(classifier, images[certain], labels[certain], eps).success.any()


def test_bounds_are_exact_for_a_linear_model():
    model = linear_model(np.array([[1.0, 0], [-3, 0]]), np.array([1.4, 0]), (1, 2, 1))
    image = np.full((1, 1, 2, 1), 0.5, "float32")  # a margin of 0.4 and a slope of 4
    verdicts = [
        proved(Classifier(model, (0, 1)), image, np.array([0]), e)[0] for e in (0.0999, 0.1)
    ]
    assert verdicts == [True, False]


def test_a_margin_that_rounding_could_swallow_is_not_proved():
    model = linear_model(np.array([[1e7, 0], [-1e7, 0]]), np.array([0.25, 0]), (1, 2, 1))
    image = np.full((1, 1, 2, 1), 0.75, "float32")
    assert not proved(Classifier(model, (0, 1)), image, np.array([0]), 0)[0]


@pytest.mark.parametrize(
    "layer", [layers.Activation("tanh"), layers.Dense(2, "softmax"), layers.LayerNormalization()]
)
def test_other_layers_get_no_proof(layer):
    assert not is_provable(tiny([layers.Flatten(), layer, layers.Dense(2)]))


def test_a_skip_connection_gets_no_proof():
    image = keras.Input((4,))
    model = keras.Model(image, layers.Dense(2)(image + layers.Dense(4)(image)))
    assert not is_provable(Classifier(model, (0, 1)))
