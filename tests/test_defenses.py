from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from pyimagesearch.attacks import pgd
from pyimagesearch.bounds import proved
from pyimagesearch.classifier import Classifier
from pyimagesearch.defenses import defend
from pyimagesearch.errors import InputError
from pyimagesearch.simplecnn import SimpleCNN
from pyimagesearch.splits import from_arrays
from pyimagesearch.training import fused
from pyimagesearch.training.scoreboard import score

QUIET = {"input_range": (0, 1), "verbose": 0}


@pytest.fixture(scope="module")
def lessons(mnist):
    return next(mnist.train.first(4000).chunks())


def small_network(*first):
    hidden = [layers.Flatten(), layers.Dense(64), layers.BatchNormalization(), layers.ReLU()]
    return keras.Sequential([keras.Input((28, 28, 1)), *first, *hidden, layers.Dense(10)])


def under_pgd(model, digits, input_range=(0, 1)):
    return np.mean(~pgd(Classifier(model, input_range), *digits, 0.1).success)


@pytest.mark.parametrize(("defense", "least"), [("mixed", 0.25), ("pgd", 0.8)])
def test_defenses_resist_a_fresh_attack(lessons, digits, digit_model, defense, least):
    model = SimpleCNN.build(28, 28, 1, 10)
    defend(model, lessons, defense, epochs=5, **QUIET)
    assert under_pgd(model, digits) > least > under_pgd(digit_model, digits)


def test_interval_training_gives_proofs_that_attacks_respect(lessons, digits):
    model = small_network()
    defend(model, lessons, "ibp", epochs=20, **QUIET)
    classifier = Classifier(model, (0, 1))
    certain = proved(classifier, *digits, 0.1)
    assert certain.mean() > 0.4
    assert not pgd(classifier, *digits, 0.1).success[certain].any()
    row = score(model, model, from_arrays(*digits), 0.1, seed=0, progress=False)
    assert certain.mean() == row["proved"] <= row["all_attacks"] <= row["fresh_pgd"] + 1e-9


def test_tf_data_a_0_to_255_model_and_callbacks(lessons, digits):
    model = small_network(layers.Rescaling(1 / 255))
    batches = tf.data.Dataset.from_tensor_slices(
        (np.uint8(lessons[0] * 255), np.eye(10)[lessons[1]])
    )
    keeper = keras.callbacks.ModelCheckpoint(
        "kept.keras", "val_robust_accuracy", save_best_only=True, mode="max"
    )
    defend(
        model, batches.batch(64).filter(lambda *_: True), epochs=3, callbacks=[keeper], verbose=0
    )
    assert under_pgd(model, digits, None) > 0.5
    assert under_pgd(keras.saving.load_model("kept.keras"), digits, None) > 0.5


@pytest.mark.parametrize("defense", ["mixed", "pgd", "ibp"])
def test_two_devices(lessons, digits, strategy, defense):
    with strategy.scope():
        model = small_network()
    defend(model, lessons, defense, eps=0.05, epochs=6, checkpoint="run.npz", **QUIET)
    assert under_pgd(model, digits) > 0.3
    for weight in model.trainable_weights:
        np.testing.assert_allclose(*strategy.experimental_local_results(weight.value), atol=1e-6)


def test_a_collapse_is_noticed_and_the_good_model_kept(lessons, digits):
    model = small_network()

    def sabotage(epoch, logs):
        if epoch == 2:
            model.set_weights([weight * np.nan for weight in model.get_weights()])

    wrecker = keras.callbacks.LambdaCallback(on_epoch_begin=sabotage)
    history = defend(model, lessons, epochs=4, callbacks=[wrecker], **QUIET)
    assert (history.collapsed, history.best_epoch) == ([3], 2)
    assert Classifier(model, (0, 1)).predict(digits[0][:3]).tolist() == [7, 2, 1]


def test_a_checkpoint_of_another_model_is_refused(lessons):
    defend(small_network(), lessons, epochs=1, checkpoint="run.npz", **QUIET)
    stored = Path("run.npz").read_bytes()
    with pytest.raises(InputError, match="another model"):
        defend(SimpleCNN.build(28, 28, 1, 10), lessons, checkpoint="run.npz", **QUIET)
    assert Path("run.npz").read_bytes() == stored


def test_interval_training_refuses_other_layers(lessons):
    with pytest.raises(InputError, match="plain chain"):
        defend(small_network(layers.Activation("tanh")), lessons, "ibp", **QUIET)


def test_fused_kernels_train_like_keras(lessons):
    def trained(optimizer, fuse):
        keras.utils.set_random_seed(0)
        model = small_network(layers.Conv2D(2, 3, activation="relu"), layers.BatchNormalization())
        model.compile(optimizer, keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        with fused.batch_norm(model if fuse else small_network(), memory=10**6):
            model.fit(lessons[0][:640], lessons[1][:640], 128, shuffle=False, verbose=0)
        return model(lessons[0][:20])

    np.testing.assert_allclose(
        trained(fused.Adam(1e-3), True), trained(keras.optimizers.Adam(), False), atol=5e-3
    )
