"""The smallest changes, against known optima, the cascade and the proofs."""

import keras
import numpy as np
import pytest
from helpers import linear_model, linear_problem
from hypothesis import given, settings
from hypothesis import strategies as st

from pyimagesearch.attacks import min_norm
from pyimagesearch.budget import NORMS, Budget
from pyimagesearch.classifier import Classifier
from pyimagesearch.errors import InputError
from pyimagesearch.robustness import evaluate


@pytest.mark.parametrize(("classes", "norm"), [(2, "linf"), (10, "linf"), (10, "l2")])
def test_a_linear_models_distances_and_proofs(classes, norm):
    classifier, images, labels, truth = linear_problem(classes, norm)
    report = evaluate(classifier, (images, labels), smallest=True, norm=norm)
    assert report.distances == pytest.approx(truth, rel=0.005, abs=1e-5)
    assert (report.proved_distances <= truth).all()
    if norm == "linf":  # for one layer, interval bounds are exact
        assert report.proved_distances == pytest.approx(truth, rel=0.02, abs=2e-5)


def test_far_below_one_level_on_large_images():
    rng, shape = np.random.default_rng(0), (96, 96, 3)
    kernel, images = rng.normal(size=(np.prod(shape), 2)), rng.uniform(0.49, 0.51, (3, *shape))
    gaps = (images.reshape(3, -1) - 0.5) @ (kernel[:, 1] - kernel[:, 0])
    truth = np.abs(gaps) / np.abs(kernel[:, 1] - kernel[:, 0]).sum()
    classifier = Classifier(linear_model(kernel, -0.5 * kernel.sum(axis=0), shape), (0, 1))
    report = evaluate(classifier, (images, gaps > 0), smallest=True, checks=False, proofs=False)
    assert truth.max() < 0.1 / 255
    assert report.distances == pytest.approx(truth, rel=0.02)


def test_scores_alone_come_near_the_optimum():
    classifier, images, labels, truth = linear_problem(3, "linf")
    kernel, bias = classifier.model.get_weights()
    blind = Classifier(lambda x: x.reshape(-1, 16) @ kernel + bias, (0, 1), input_shape=(4, 4, 1))
    report = evaluate(blind, (images[:30], labels[:30]), smallest=True)
    assert {image.attack for image in report.per_image} == {"square"}
    assert 1 <= np.quantile(report.distances / truth[:30], 0.9) < 1.1


def test_misleading_gradients_are_seen_through(digit_model, digits):
    image = keras.Input((28, 28, 1))
    corner = image[:, :1, :1]  # the only pixel that gets a gradient
    blind = keras.Model(image, digit_model(keras.ops.stop_gradient(image - corner) + corner))
    data = digits[0][:6], digits[1][:6]
    report = evaluate(Classifier(blind, (0, 1)), data, smallest=True, checks=False)
    assert report.distances.max() < 0.2
    assert "gradients mislead" in report.warnings[0]


@pytest.mark.parametrize(("norm", "eps"), [("linf", 0.05), ("l2", 0.7)])
def test_the_curve_is_as_strict_as_the_cascade(digit_classifier, digit_model, digits, norm, eps):
    images, labels = digits[0][:24], digits[1][:24]
    options = {"norm": norm, "checks": False, "proofs": False}
    report = evaluate(
        digit_classifier, (images, labels), smallest=True, keep_adversarial=True, **options
    )
    assert (digit_model(report.adversarial).numpy().argmax(axis=1) != labels).all()
    assert Budget(0, norm).distance(images, report.adversarial) == pytest.approx(report.distances)
    for result in evaluate(digit_classifier, (images, labels), eps, **options).results:
        assert 0 < report.accuracy_at(result.eps) <= result.robust_accuracy < 1
    with pytest.raises(InputError, match="smallest=True"):
        evaluate(digit_classifier, (images, labels), eps, attacks="fgsm", **options).accuracy_at(0)


def test_what_cannot_break_is_unbroken():
    kernel, images = np.array([[0.0, 1]] * 4), np.full((4, 2, 2, 1), 0.5)
    classifier = Classifier(linear_model(kernel, np.array([9.0, 0]), (2, 2, 1)), (0, 1))
    report = evaluate(classifier, (images, [0, 0, 0, 1]), smallest=True, checks=False)
    content = report.as_json()
    assert (content["distances"], content["median_distance"]) == ([None, None, None, 0], None)
    assert report.accuracy_at(1) == 0.75


@settings(max_examples=8)
@given(st.sampled_from(NORMS), st.integers(0, 6), st.integers(0, 190))
def test_min_norm_keeps_to_the_range_and_tells_the_truth(digit_classifier, digits, norm, steps, at):
    images, labels = digits[0][at : at + 10], digits[1][at : at + 10]
    before = images.copy()
    found = min_norm(digit_classifier, images, labels, norm=norm, steps=steps)
    assert np.array_equal(images, before)
    assert found.images.dtype == np.float32
    assert 0 <= found.images.min() <= found.images.max() <= 1
    assert np.array_equal(found.success, digit_classifier.predict(found.images) != labels)
