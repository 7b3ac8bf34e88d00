import itertools
from functools import partial

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import linear_model
from hypothesis import event, given, settings
from hypothesis import strategies as st
from keras import layers

from pyimagesearch.attacks import apgd, square
from pyimagesearch.classifier import Classifier
from pyimagesearch.images.pipeline import Pipeline
from pyimagesearch.robustness import evaluate
from pyimagesearch.robustness.proofs import is_provable, proved, worst_logits

QUICK_SQUARE = partial(square, queries=100)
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
    return scrambled(keras.Sequential([keras.Input((2, 2, 1)), *stack]))


def scrambled(model):
    for weight in model.weights:
        values = np.random.normal(size=weight.shape).astype("float32")
        weight.assign(np.abs(values) + 0.1 if "variance" in weight.name else values)
    return Classifier(model, (0, 1))


@pytest.mark.parametrize("name", TINY)
def test_no_point_of_a_fine_grid_escapes_the_bounds(name):
    classifier, eps = tiny(TINY[name]()), 0.05
    assert is_provable(classifier, (2, 2, 1))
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
    assert not is_provable(tiny([layers.Flatten(), layer, layers.Dense(2)]), (2, 2, 1))


def test_a_skip_connection_gets_no_proof():
    image = keras.Input((4,))
    model = keras.Model(image, layers.Dense(2)(image + layers.Dense(4)(image)))
    assert not is_provable(Classifier(model, (0, 1)), (2, 2, 1))


def with_a_spare_head(layer, x):
    """The layer inside a model that also has another output, which is not used."""
    inner = keras.Input(x.shape[1:], dtype=x.dtype)
    wanted = layer(inner)
    return keras.Model(inner, [wanted, layers.Dense(x.shape[-1])(wanted)])(x)[0]


def beside_a_sibling(layer, x):
    inner = keras.Input(x.shape[1:], dtype=x.dtype)
    return keras.Model(inner, [layers.Dense(4)(inner), layer(inner)])(x)[1]


class Negated(keras.Sequential):
    def call(self, x):
        return -super().call(x)


LAYERS = [
    lambda **kw: layers.Dense(4, **kw),
    lambda **kw: layers.Dense(4, "relu", **kw),
    lambda **kw: layers.BatchNormalization(**kw),
    lambda **kw: layers.ReLU(2.0, 0.1, **kw),
    lambda **kw: layers.Rescaling(-3, 1, **kw),
    lambda **kw: layers.Dropout(0.5, **kw),
]
NESTINGS = [
    lambda layer, x: layer(x),
    lambda layer, x: layer(layer(x)),
    lambda layer, x: keras.Sequential([layer])(x),
    lambda layer, x: keras.Sequential([keras.Input(x.shape[1:]), layer, layer])(x),
    with_a_spare_head,
    beside_a_sibling,
]
UNKNOWN_NESTINGS = [lambda layer, x: layer(x) - x, lambda layer, x: Negated([layer])(x)]


@settings(max_examples=30)
@given(
    stack=st.lists(
        st.tuples(
            st.sampled_from(LAYERS),
            st.sampled_from(NESTINGS * 4 + UNKNOWN_NESTINGS),
            st.sampled_from(["float32"] * 12 + ["mixed_bfloat16", "mixed_float16"]),
        ),
        min_size=1,
        max_size=4,
    ),
    seed=st.integers(0, 1000),
)
def test_no_attack_breaks_a_proved_image(stack, seed):
    keras.utils.set_random_seed(seed)
    image = keras.Input((2, 2, 1))
    x = layers.Flatten()(image)
    for build, nest, dtype in stack:
        x = nest(build(dtype=dtype), x)
    classifier, eps = scrambled(keras.Model(image, x)), 0.02
    known = all(nest in NESTINGS and dtype == "float32" for _, nest, dtype in stack)
    assert is_provable(classifier, (2, 2, 1)) == known
    if known:
        images = np.random.random((40, 2, 2, 1)).astype("float32")
        labels = classifier.predict(images)
        certain = proved(classifier, images, labels, eps)
        event(f"proves some: {certain.any()}")
        corners = np.reshape([*itertools.product((-eps, eps), repeat=4)], (-1, 1, 2, 2, 1))
        found = [attack(classifier, images, labels, eps).images for attack in (apgd, QUICK_SQUARE)]
        for examples in (*found, *(images + corners).clip(0, 1)):
            assert (classifier.predict(examples) == labels)[certain].all()


def test_a_layer_that_a_sequential_repeats_is_bounded_twice():
    flip = layers.Rescaling(-1)
    model = keras.Sequential([keras.Input((1, 2, 1)), layers.Flatten(), flip, flip])
    classifier, image = Classifier(model, (0, 1)), np.float32([[[[0.9], [0.1]]]] * 2)
    assert is_provable(classifier, (1, 2, 1))
    assert proved(classifier, image, np.array([0, 1]), 0.1).tolist() == [True, False]


def test_bounds_that_miss_the_models_own_logits_give_no_proof():
    classifier = tiny([layers.Flatten(), dense := layers.Dense(3)])
    assert is_provable(classifier, (2, 2, 1))
    classifier = tiny([layers.Flatten(), layers.Dense(3)])
    classifier.model._functional.call = lambda x, **_: 2 * dense(tf.reshape(x, [-1, 4]))
    assert not is_provable(classifier, (2, 2, 1))


@pytest.mark.parametrize("kind", ["bfloat16", "int8", "uint8 input"])
def test_other_number_types_get_a_figure_but_no_proof(kind):
    image = keras.Input((2, 2, 1), dtype="uint8" if kind == "uint8 input" else "float32")
    first = layers.Rescaling(1 / 255, dtype="mixed_bfloat16" if kind == "bfloat16" else None)
    model = keras.Sequential([image, first, layers.Flatten(), layers.Dense(4)])
    model.set_weights([np.eye(4), np.zeros(4)])
    if kind == "int8":
        model.quantize("int8")
    data = np.eye(4).reshape(4, 2, 2, 1).repeat(10, 0), np.arange(4).repeat(10)
    (result,) = evaluate(Classifier(model), data, 0.1, attacks=["square"]).results
    assert (result.robust_accuracy, result.proved_accuracy) == (1, None)


def test_tensor_float_32_is_off_while_proving_and_judging_and_then_on_again():
    is_on, states = tf.config.experimental.tensor_float_32_execution_enabled, []

    def watch(x):
        states.append(is_on())
        return x

    classifier, images = tiny(TINY["dense"]()), np.zeros((2, 2, 2, 1), "float32")
    classifier.pipeline = Pipeline(preprocess=watch)  # which both pass through
    proved(classifier, images, np.zeros(2, int), 0.1)
    classifier.predict(images)
    assert len(states) == 4
    assert not any(states)
    assert is_on()
