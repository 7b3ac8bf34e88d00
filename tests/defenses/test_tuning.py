"""Fine-tuning a model that is trained already."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import write_class_folders
from hypothesis import given
from hypothesis import strategies as st

from pyimagesearch.attacks import pgd
from pyimagesearch.classifier import Classifier
from pyimagesearch.datasets import load_data, splits
from pyimagesearch.defenses import defend, tuning, variation
from pyimagesearch.images import fit
from pyimagesearch.resnet import ResNet18
from pyimagesearch.simplecnn import SimpleCNN
from pyimagesearch.speed import kernels, processor, products, traces


def test_two_devices_a_frozen_layer_and_a_resume(digit_model, mnist, digits, strategy):
    with strategy.scope():
        model = keras.models.clone_model(digit_model)
    model.set_weights(digit_model.get_weights())
    model.layers[0].trainable = False
    data = mnist.train.select(np.arange(50_000, 51_500)).arrays()
    options = {"input_range": (0, 1), "learning_rate": 2e-3, "checkpoint": "run.npz", "verbose": 0}
    first = defend(model, data, epochs=2, **options)
    assert defend(model, data, epochs=4, **options).epochs[:2] == first.epochs
    assert np.array_equal(model.get_weights()[0], digit_model.get_weights()[0])
    assert np.mean(~pgd(Classifier(model, (0, 1)), *digits, 0.1).success) > 0.5


def test_a_new_model_is_told_from_a_trained_one(digit_model):
    assert tuning.is_trained(digit_model.weights)
    assert not tuning.is_trained(SimpleCNN.build(28, 28, 1, 10).weights)


def test_a_0_may_be_mirrored_but_not_a_2(digit_classifier, mnist):
    allowed = variation.mirrorable(digit_classifier, mnist.test.first(500), 10)
    assert allowed[[0, 2, 3, 5, 6]].tolist() == [True, False, False, False, False]


@given(st.integers(1, 40), st.integers(1, 40), st.booleans())
def test_varied_images_are_small_shifts(height, width, may_mirror):
    grid = np.stack(np.indices((height, width)), axis=-1)[None].repeat(8, axis=0)
    varied = variation.varied(tf.constant(grid), 1 / 8, tf.fill([8], may_mirror)).numpy()
    plain, mirrored = (
        np.abs(varied - x).max(axis=(1, 2, 3)) <= 5 for x in (grid, grid[:, :, ::-1])
    )
    assert (plain | (mirrored & may_mirror)).all()


@pytest.mark.parametrize("room", [4, 10])
def test_files_are_decoded_once_as_far_as_they_fit(digits, monkeypatch, tmp_path, room):
    monkeypatch.setattr(splits, "_CACHE_BYTES", room * 28 * 28)
    write_class_folders("photos", digits[0][:10], np.arange(10) % 2, "ab")
    plain = load_data("photos").test
    cached, expected = plain.cached(), plain.arrays()[0]
    assert np.array_equal(cached.read(np.arange(10)[::-1]), expected[::-1])
    for file in plain.files[:room]:
        (tmp_path / file).unlink()
    assert np.array_equal(cached.arrays()[0], expected)


def test_resnet_with_its_batch_norm_run_layer_by_layer_is_the_folded_one(pig):
    image = keras.applications.resnet50.preprocess_input(np.float32(fit(pig, (64, 64, 3))[None]))
    folded, whole = (ResNet18(input_shape=(64, 64, 3), fold=fold) for fold in (True, False))
    np.testing.assert_allclose(
        kernels.layer_by_layer(whole, tf.constant(image)), folded(image), atol=1e-4
    )


@given(st.integers(3, 6), st.integers(2, 3), st.integers(1, 2), st.sampled_from(["same", "valid"]))
def test_a_tiny_convolution_as_products(height, size, stride, padding):
    layer = keras.layers.Conv2D(
        2, size, stride, padding, activation="relu", bias_initializer="ones"
    )
    x = tf.random.normal((2, height, 4, 128))
    assert products.is_tiny(layer, x)
    np.testing.assert_allclose(layer(x), products.convolve(layer, x), atol=1e-4)


@given(st.integers(1, 6), st.integers(1, 6))
def test_winograds_method_on_any_tiny_map(height, width):
    layer, x = keras.layers.Conv2D(3, 3, padding="same"), tf.random.normal((2, height, width, 128))
    np.testing.assert_allclose(layer(x), products._winograd(layer, x), atol=2e-4)


def test_onednn_on_an_older_processor_gets_few_sizes_of_batch_and_no_lone_image(monkeypatch):
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "1")
    monkeypatch.setattr(processor, "has", lambda feature: feature == "avx2")
    met = set()
    for x in map(np.arange, range(1, 50)):
        doubled, sizes = traces.in_batches(lambda x: (2 * x, 0 * x + len(x)), (x,), 20)
        assert np.array_equal(doubled, 2 * x)
        met.update(sizes.tolist())
    assert met == {2, 3, 4, 6, 8, 12, 16, 20}
