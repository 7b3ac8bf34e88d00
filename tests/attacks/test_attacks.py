from functools import partial

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import DUAL, linear_problem
from hypothesis import given, settings
from hypothesis import strategies as st
from keras import layers

from pyimagesearch import losses
from pyimagesearch.attacks import apgd, fgsm, pgd, square
from pyimagesearch.attacks.goals import measure_gradient
from pyimagesearch.classifier import Classifier
from pyimagesearch.errors import InputError
from pyimagesearch.robustness import evaluate

ATTACKS = {
    "fgsm": fgsm,
    "pgd": partial(pgd, restarts=2),
    "apgd": partial(apgd, steps=30),
    "apgd-dlr": partial(apgd, steps=30, loss=losses.dlr),
    "square": partial(square, queries=1000),
}


def between_distances(distances, share):
    ranked = np.sort(distances)
    return float(ranked[int(share * len(ranked)) :][:2].mean())


@pytest.mark.parametrize("norm", DUAL)
@pytest.mark.parametrize("classes", [2, 3, 10])
def test_the_cascade_finds_the_optimum_of_a_linear_model(classes, norm):
    classifier, images, labels, distances = linear_problem(classes, norm)
    eps = [between_distances(distances, share) for share in (0.3, 0.8)]
    for result in evaluate(classifier, (images, labels), eps, norm=norm).results:
        assert np.array_equal(result.robust, distances > result.eps)


@pytest.mark.parametrize("norm", DUAL)
@pytest.mark.parametrize("name", ATTACKS)
def test_each_attack_nears_the_optimum_of_two_linear_classes(name, norm):
    classifier, images, labels, distances = linear_problem(2, norm)
    eps = between_distances(distances, 0.5)
    success = ATTACKS[name](classifier, images, labels, eps, norm=norm).success
    assert success[distances < 0.85 * eps].all()
    assert not success[distances > eps].any()


@pytest.mark.parametrize("name", ATTACKS)
def test_targeted_attacks_reach_their_targets(digit_classifier, digits, name):
    images, labels = digits[0][:30], digits[1][:30]
    targets = (labels + 3) % 10
    found = ATTACKS[name](digit_classifier, images, labels, 0.3, targets=targets)
    assert found.success.mean() > 0.4
    assert np.array_equal(digit_classifier.predict(found.images) == targets, found.success)


@given(
    name=st.sampled_from(sorted(ATTACKS)),
    norm=st.sampled_from(sorted(DUAL)),
    eps=st.sampled_from([0, 1e-3, 0.1, 1]),
    seed=st.integers(0, 1000),
)
def test_budget_range_and_input_are_respected(digit_classifier, name, norm, eps, seed):
    images = np.random.default_rng(seed).uniform(-0.5, 1.5, (3, 28, 28, 1)).clip(0, 1).astype("f")
    images.flags.writeable = False
    found = ATTACKS[name](digit_classifier, images, [1, 2, 3], eps, norm=norm).images
    change = (found - images).reshape(3, -1)
    assert np.linalg.norm(change, np.inf if norm == "linf" else 2, axis=1).max() <= eps + 1e-6
    assert 0 <= found.min() <= found.max() <= 1


def test_the_smooth_gradient_sees_a_unit_that_is_off():
    model = keras.Sequential(
        [keras.Input((1, 2, 1)), layers.Flatten(), layers.Dense(2, "relu"), layers.Dense(2)]
    )
    # Class 1 wins only where the first pixel passes 0.699, and has no gradient below 0.698.
    model.set_weights(
        [np.eye(2), np.array([-0.698, 0]), np.array([[0, 1000], [0, 0]]), np.array([1, 0])]
    )
    attack = partial(apgd, Classifier(model, (0, 1)), np.full((50, 1, 2, 1), 0.5), 0, 0.2, steps=5)
    assert attack(smooth=True).success.all()
    assert attack().success.mean() < 0.1


def test_bad_inputs(digit_classifier, digits):
    images, labels = digits
    for arguments, message in [
        ((images * 255, labels, 0.1), "divide"),
        ((images, labels[:5], 0.1), "one class index"),
        ((images, labels + 1, 0.1), "from 0 to 9"),
        ((images, labels, 8), "8/255"),
    ]:
        with pytest.raises(InputError, match=message):
            pgd(digit_classifier, *arguments)


@settings(max_examples=80)
@given(
    shape=st.tuples(st.integers(7, 10), st.integers(7, 10), st.sampled_from([1, 3, 16])),
    size=st.integers(1, 7),
    stride=st.integers(1, 2),
    padding=st.sampled_from(["same", "valid"]),
)
def test_the_fast_gradient_is_tensorflows(shape, size, stride, padding):
    convolution = layers.Conv2D(4, size, stride, padding)
    model = keras.Sequential([keras.Input(shape), convolution, layers.Flatten(), layers.Dense(3)])
    x, goals = tf.random.uniform((2, *shape)), (np.int32([0, 1]), np.int32([-1, 2]))
    with tf.GradientTape() as tape:
        tape.watch(x)
        loss = losses.margin(model(x), *goals)
    state = {"x": x.numpy(), "labels": goals[0], "targets": goals[1]}
    gradient = measure_gradient(Classifier(model, (0, 1)), losses.margin, state)["gradient"]
    np.testing.assert_allclose(gradient, tape.gradient(loss, x), atol=1e-5)
