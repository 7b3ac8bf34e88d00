"""What a new network gets: its shape, its recipe, its optimiser and its variations."""

from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from keras import layers

from pyimagesearch.attacks import pgd
from pyimagesearch.classifier import Classifier
from pyimagesearch.cli import estimate
from pyimagesearch.defenses import DEFENSES, defend, recipe_for
from pyimagesearch.defenses.batch_norm import moving_statistics
from pyimagesearch.defenses.checkpoints import Checkpoint, History
from pyimagesearch.defenses.easy import without_easy
from pyimagesearch.defenses.muon import orthogonalised
from pyimagesearch.defenses.networks import NETWORKS
from pyimagesearch.defenses.recipes import EFFORTS
from pyimagesearch.defenses.validation import has_collapsed, is_worse, shortcomings
from pyimagesearch.errors import InputError
from pyimagesearch.robustness.data import split_for
from pyimagesearch.robustness.proofs import is_provable
from pyimagesearch.speed import kernels


@given(st.integers(2, 30), st.integers(2, 30))
def test_muon_keeps_singular_vectors_and_evens_their_values(rows, columns):
    rng = np.random.default_rng(rows)
    left, _, right = np.linalg.svd(rng.normal(size=(rows, columns)), full_matrices=False)
    matrix = left * np.geomspace(1, 0.1, len(right)) @ right
    values = left.T @ orthogonalised(tf.constant(matrix, tf.float32)).numpy() @ right.T
    np.testing.assert_allclose(values, np.diag(np.diag(values)), atol=1e-3)
    assert 0.6 < np.diag(values).min() <= np.diag(values).max() < 1.25


@pytest.mark.parametrize("name", ["deep", "wide", "photo", "deep-photo"])
def test_networks_stay_small_at_any_size(name):
    for width, height in ((4, 4), (33, 20), (256, 256)):
        model = NETWORKS[name].build(width, height, 3, 5)
        assert model.output_shape == (None, 5)
        assert model.count_params() < 6e6


def test_interval_training_can_bound_its_largest_network():
    recipe = recipe_for(DEFENSES["ibp"], 0.3, "high", 1, None, may_grow=True)
    model = NETWORKS[recipe.arch].build(12, 12, 1, 3)
    assert is_provable(Classifier(model, (0, 1)), (12, 12, 1))


@pytest.mark.parametrize("defense", DEFENSES)
@pytest.mark.parametrize(("channels", "batches"), [(1, 1), (1, 8), (1, 400), (3, 4), (3, 400)])
def test_a_high_effort_is_more_training(defense, channels, batches):
    normal, high = (
        recipe_for(DEFENSES[defense], 8 / 255, effort, channels, None).epochs_for(batches)
        for effort in ("normal", "high")
    )
    assert high > normal


@pytest.mark.parametrize("defense", ["pgd", "ibp"])
def test_a_larger_network_gets_more_steps_on_few_images(defense):
    def steps(effort):
        recipe = recipe_for(DEFENSES[defense], 0.3, effort, 1, None, may_grow=True)
        batches = 450 // recipe.batch_size_for(450)
        return batches * recipe.epochs_for(batches)

    assert steps("high") > steps("normal")


def test_an_unknown_effort_is_refused():
    with pytest.raises(InputError, match="normal or high"):
        recipe_for(DEFENSES["pgd"], 0.1, "huge", 1, None)


def test_a_colour_run_of_format_1_keeps_its_network(tmp_path):
    file = tmp_path / "pgd.npz"
    assert recipe_for(DEFENSES["pgd"], 0.03, "normal", 3, file).arch == "photo"
    Checkpoint({}, None, History(), []).write(file)  # which stored no settings
    assert recipe_for(DEFENSES["pgd"], 0.03, "normal", 3, file).arch == "simple"


@pytest.mark.filterwarnings("ignore:the model still only guesses")
def test_a_run_of_format_1_keeps_its_epochs_when_its_checkpoint_is_rewritten(tmp_path, digits):
    def recipe(eps):
        return recipe_for(DEFENSES["pgd"], eps, "normal", 1, tmp_path / "pgd.npz")

    assert recipe(0.16).epochs < 16
    Checkpoint({}, None, History(), []).write(file := tmp_path / "pgd.npz")
    began = recipe(0.16)
    assert (began.epochs, recipe(0.1).epochs) == (16, 12)

    file.unlink()
    model = keras.Sequential([keras.Input((28, 28, 1)), layers.Flatten(), layers.Dense(10)])
    options = {"recipe": began, "epochs": 1, "checkpoint": file, "verbose": 0}
    defend(Classifier(model, (0, 1)), digits, eps=0.16, **options)
    assert recipe(0.16) == began


def test_classes_that_differ_only_in_a_mirror_are_not_mixed_up(strategy):
    labels = np.arange(700) % 2
    images = np.random.default_rng(0).uniform(0, 0.6, (700, 8, 8, 3)).astype("f")
    images[:, :, :4] += 0.2
    images[labels == 1] = images[labels == 1, :, ::-1]
    with strategy.scope():
        model = NETWORKS["photo"].build(8, 8, 3, 2)
    classifier = Classifier(model, (0, 1))
    history = defend(classifier, (images[:600], labels[:600]), eps=8 / 255, epochs=6, verbose=0)
    assert history.epochs[-1]["accuracy"] > 0.95
    assert np.mean(~pgd(classifier, images[600:], labels[600:], 8 / 255).success) > 0.9


@pytest.mark.filterwarnings("ignore:the model (still only guesses|does not resist)")
def test_the_statistics_stand_still_at_the_end_while_the_weights_learn(digits):
    norm, last = layers.BatchNormalization(), layers.Dense(10)
    model = keras.Sequential([keras.Input((28, 28, 1)), layers.Flatten(), norm, last])
    recipe = replace(DEFENSES["pgd"].recipe(0.16), attack_steps=1, settling=0.5)
    states = []

    def note(*_):
        states.append([x.numpy() for x in (*moving_statistics(model), last.kernel)])

    options = {"callbacks": [keras.callbacks.LambdaCallback(on_epoch_end=note)], "verbose": 0}
    defend(Classifier(model, (0, 1)), digits, eps=0.05, recipe=recipe, epochs=4, **options)
    moved = [[(a != b).any() for a, b in zip(*pair, strict=True)] for pair in pairwise(states)]
    assert moved == [[True, True, True], [False, False, True], [False, False, True]]


@pytest.mark.parametrize("defense", DEFENSES)
@pytest.mark.parametrize("effort", EFFORTS)
@pytest.mark.parametrize("eps", [0.03, 0.3])
def test_a_new_network_never_sees_grey_images_in_a_mirror(defense, effort, eps):
    assert not recipe_for(DEFENSES[defense], eps, effort, 1, None, may_grow=True).mirrors


@pytest.mark.parametrize(("images", "hard", "kept"), [(128, 0, 32), (128, 70, 64), (20, 3, 20)])
def test_a_step_keeps_the_hardest_images_and_never_too_few(images, hard, kept):
    model = keras.Sequential([keras.Input((1, 1, 1)), layers.Flatten(), layers.Dense(1)])
    model.set_weights([np.array([[images]]), np.zeros(1)])
    leads = np.random.default_rng(0).permutation(images) + 0.5  # of class 1, in logits
    batch = (np.float32(leads / images).reshape(-1, 1, 1, 1), np.ones(images, np.int32), leads)
    x, _, chosen = without_easy(Classifier(model, (0, 1)), tuple(map(tf.constant, batch)), hard)
    np.testing.assert_array_equal(chosen, np.arange(kept) + 0.5)
    np.testing.assert_allclose(np.ravel(x) * images, chosen, rtol=1e-5)


def test_a_part_that_is_called_for_inference_stays_so_in_training():
    image, part = keras.Input((50,)), keras.Sequential([layers.Dropout(0.5)])
    model = keras.Model(image, layers.Concatenate()([part(image, training=False), part(image)]))
    fixed, free = np.split(kernels.layer_by_layer(model, tf.ones((1, 50)), learns=True), 2, axis=1)
    assert (fixed.all(), free.all()) == (True, False)


def figures(images, clean, robust):
    return {"loss": 1, "val_images": images, "val_accuracy": clean, "val_robust_accuracy": robust}


def test_noise_on_few_images_is_no_collapse_but_two_losses_add_up():
    assert not has_collapsed(figures(20, 0.8, 0.2), 0.55, figures(20, 0.9, 0))
    assert has_collapsed(figures(2000, 0.8, 0.2), 0.55, figures(2000, 0.9, 0))
    assert not is_worse(figures(50, 0.92, 0.72), figures(50, 0.92, 0.84))
    assert is_worse(figures(50, 0.88, 0.72), figures(50, 0.92, 0.84))


def test_a_kept_model_is_flagged_if_it_does_not_resist_or_gave_up_a_class(digit_model, digits):
    classifier, (images, labels) = Classifier(digit_model, (0, 1)), digits

    def problems(data, robust):
        history, before = History([figures(200, 0.9, robust)], best_epoch=1), figures(200, 0.1, 0)
        return list(shortcomings(classifier, split_for(classifier, data), history, before))

    assert problems(digits, 0.5) == []
    rows = classifier.predict(images) != 7
    without = images[rows], np.where(np.arange(rows.sum()) < 5, 7, labels[rows])
    weak, narrow = problems(without, 0.02)
    assert "does not resist" in weak and "classes [7]" in narrow
    assert problems(without, 0.5) == [narrow]


def test_the_estimate_leaves_out_a_slow_first_validation(monkeypatch, capsys):
    clock, watcher = [0.0], estimate.Estimate()
    monkeypatch.setattr(estimate, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    watcher.set_params({"epochs": 200, "steps": 4, "verbose": 2})
    for epoch in range(3):
        watcher.on_epoch_begin(epoch)
        for batch in range(4):
            clock[0] += 0.5
            watcher.on_train_batch_end(batch)
        clock[0] += 30 * (epoch == 0)
    assert "about 7 minutes" in capsys.readouterr().out
