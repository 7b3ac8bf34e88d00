import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from pyimagesearch.attacks import pgd
from pyimagesearch.classifier import Classifier
from pyimagesearch.cli.scoreboard import score
from pyimagesearch.datasets.splits import from_arrays
from pyimagesearch.defenses import DEFENSES, defend
from pyimagesearch.defenses.recipes import Recipe
from pyimagesearch.errors import InputError, TrainingFailed
from pyimagesearch.robustness import evaluate
from pyimagesearch.robustness.proofs import proved
from pyimagesearch.simplecnn import SimpleCNN
from pyimagesearch.speed import kernels
from pyimagesearch.zoo.seen import seen_by, was_trained_with

QUIET = {"input_range": (0, 1), "verbose": 0}
# Adam is the quicker in its first few steps.
ADAM = replace(DEFENSES["pgd"].recipe(0.1), muon=False, learning_rate=5e-3)


@pytest.fixture(scope="module")
def lessons(mnist):
    return next(mnist.train.first(4000).chunks())


@pytest.fixture(scope="module")
def few(lessons):
    return lessons[0][:1000], lessons[1][:1000]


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
    row, _ = score(classifier, classifier, from_arrays(*digits), 0.1, seed=0, progress=False)
    assert row["proved"] == certain.mean()
    (unaided,) = evaluate(classifier, digits, 0.1, proofs=False).results  # attacks every image
    assert unaided.robust[certain].all()
    assert row["all_attacks"] == pytest.approx(unaided.robust_accuracy, abs=0.011)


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
    kept = keras.saving.load_model("kept.keras")
    assert under_pgd(kept, digits, None) > 0.5
    assert [layer.momentum for layer in kept.layers if hasattr(layer, "momentum")] == [0.99]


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
    history = defend(model, lessons, epochs=4, recipe=ADAM, callbacks=[wrecker], **QUIET)
    assert (history.collapsed, history.best_epoch) == ([3], 2)
    assert Classifier(model, (0, 1)).predict(digits[0][:3]).tolist() == [7, 2, 1]
    assert np.mean(Classifier(model, (0, 1)).predict(digits[0]) == digits[1]) > 0.8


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
    x, y = lessons[0][:640], lessons[1][:640]

    def trained(optimizer, fuse):
        keras.utils.set_random_seed(0)
        model = small_network(layers.Conv2D(2, 3, activation="relu"), layers.BatchNormalization())
        fused = partial(kernels.layer_by_layer, model, learns=True, memory=10**6)
        run = fused if fuse else partial(model, training=True)
        for rows in np.arange(640).reshape(5, -1):
            with tf.GradientTape() as tape:
                loss = keras.losses.SparseCategoricalCrossentropy(True)(y[rows], run(x[rows]))
            optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
        return model(x[:20])

    np.testing.assert_allclose(
        trained(kernels.Adam(1e-3), True), trained(keras.optimizers.Adam(), False), atol=5e-3
    )


@pytest.mark.parametrize("branched", [False, True])
def test_a_short_run_ends_with_fresh_batch_norm_statistics(lessons, digits, branched):
    model = SimpleCNN.build(28, 28, 1, 10)
    if branched:  # no chain, and each BatchNorm is called twice
        image = keras.Input((28, 28, 1))
        model = keras.Model(image, layers.Average()([model(image), model(image)]))
    defend(model, (lessons[0][:600], lessons[1][:600]), epochs=4, recipe=ADAM, **QUIET)
    assert np.mean(Classifier(model, (0, 1)).predict(digits[0]) == digits[1]) > 0.8


@pytest.mark.parametrize("defense", ["pgd", "ibp"])
def test_a_frozen_batch_norm_stays_as_it_is(few, defense):
    model = small_network(frozen := layers.BatchNormalization(trainable=False))
    before = frozen.get_weights()
    defend(model, few, defense, eps=0.01, epochs=4, **QUIET)
    assert all(map(np.array_equal, before, frozen.get_weights(), strict=True))


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision(few, digits, policy):
    keras.config.set_dtype_policy(policy)
    try:
        defend(model := small_network(), few, eps=0.05, epochs=4, checkpoint="run.npz", **QUIET)
        defend(small_network(), few, eps=0.05, epochs=5, checkpoint="run.npz", **QUIET)
    finally:
        keras.config.set_dtype_policy("float32")
    assert np.mean(Classifier(model, (0, 1)).predict(digits[0]) == digits[1]) > 0.6


@pytest.mark.parametrize(
    "callback",
    [
        keras.callbacks.BackupAndRestore("backup"),
        keras.callbacks.LearningRateScheduler(lambda epoch: 1e-3),
        keras.callbacks.ReduceLROnPlateau("loss"),
    ],
)
def test_callbacks_that_cannot_work_are_refused_at_the_start(few, callback):
    with pytest.raises(InputError, match=type(callback).__name__):
        defend(small_network(), few, callbacks=[callback], **QUIET)


@pytest.fixture
def trained(digit_model):
    copy = keras.models.clone_model(digit_model)
    copy.set_weights(digit_model.get_weights())
    return copy


@pytest.fixture(scope="module")
def new_lessons(mnist):
    """Images that `digit_model` was not trained on."""
    return next(mnist.train.select(np.arange(50_000, 51_000)).chunks())


@pytest.mark.parametrize(("eps", "rate"), [(0.9, 0.05), (0.1, 1e12)])
def test_a_model_that_training_would_ruin_gets_its_weights_back(trained, new_lessons, eps, rate):
    before, recipe = trained.get_weights(), Recipe("simple", 2, rate, attack_steps=3)
    with pytest.raises(TrainingFailed, match="first weights are back"):
        defend(trained, new_lessons, eps=eps, epochs=2, recipe=recipe, **QUIET)
    assert all(map(np.array_equal, before, trained.get_weights(), strict=True))


def test_a_robust_model_is_not_traded_for_a_less_robust_one(lessons, digits):
    defend(model := small_network(), lessons, epochs=3, **QUIET)
    before, no_attack = model.get_weights(), Recipe("simple", 3, 0.01, overshoot=0, ramp=100)
    with pytest.raises(TrainingFailed, match="robust accuracy went from"):
        defend(model, lessons, epochs=6, recipe=no_attack, validation=digits, **QUIET)
    assert all(map(np.array_equal, before, model.get_weights(), strict=True))


def test_ctrl_c_leaves_the_best_epoch_so_far(few, digits):
    def interrupt(epoch, logs):
        if epoch == 4:
            model.set_weights([0 * weight for weight in model.get_weights()])
            raise KeyboardInterrupt

    model, stop = small_network(), keras.callbacks.LambdaCallback(on_epoch_begin=interrupt)
    with pytest.raises(KeyboardInterrupt):
        defend(model, few, epochs=6, callbacks=[stop], **QUIET)
    assert np.mean(Classifier(model, (0, 1)).predict(digits[0]) == digits[1]) > 0.6
    model.save("mine.keras")
    again = keras.saving.load_model("mine.keras")
    assert len(seen_by(again).trained) > 0
    assert was_trained_with(again, Classifier(again, (0, 1)).pipeline)


@pytest.mark.filterwarnings("ignore:the model does not resist")
def test_a_checkpoint_under_any_name_serves_its_own_run_only(few, new_lessons):
    options = {"epochs": 2, "checkpoint": "run.ckpt", **QUIET}
    first = defend(small_network(), few, **options)
    stored = Path("run.ckpt").read_bytes()
    assert defend(small_network(), few, **options) == first

    other_model = small_network()
    defend(other_model, new_lessons, epochs=6, **QUIET)
    for model, data, change, cause in [
        (small_network(), few, {"eps": 0.3}, "its eps"),
        (small_network(), few, {"defense": "mixed"}, "its defense"),
        (small_network(), few, {"epochs": 1}, "more epochs"),
        (small_network(), new_lessons, {}, "its data"),
        (other_model, few, {}, "another trained model"),
    ]:
        before = model.get_weights()
        with pytest.raises(InputError, match=cause):
            defend(model, data, **options | change)
        assert all(map(np.array_equal, before, model.get_weights(), strict=True))
    assert [(path.name, path.read_bytes()) for path in Path().iterdir()] == [("run.ckpt", stored)]

    for size in (0, len(stored) // 2):
        Path("run.ckpt").write_bytes(stored[:size])
        with pytest.raises(InputError, match="damaged"):
            defend(small_network(), few, **options)


def test_a_model_that_is_not_built_yet_and_one_that_is_frozen(few, digits):
    model = keras.Sequential([layers.Flatten(), layers.Dense(10)])
    defend(model, few, eps=0.02, epochs=4, **QUIET)
    assert np.mean(model(digits[0]).numpy().argmax(axis=1) == digits[1]) > 0.6
    model.trainable = False
    with pytest.raises(InputError, match="frozen"):
        defend(model, few, **QUIET)


def test_data_that_would_make_a_trained_model_forget_gets_a_warning(trained, new_lessons):
    images, labels = new_lessons
    for data, words in [
        ((images[labels < 3], labels[labels < 3]), "lacks 7 of"),
        ((images, (labels + 1) % 10), "another order"),
    ]:
        with warnings.catch_warnings(action="error"), pytest.raises(UserWarning, match=words):
            defend(trained, data, **QUIET)
