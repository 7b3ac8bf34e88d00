"""`--model` in the training script."""

from pathlib import Path

import keras
import numpy as np
import pytest
from helpers import read_json, write_class_folders
from keras import layers

from pyimagesearch.attacks import pgd
from pyimagesearch.classifier import Classifier
from pyimagesearch.evaluate import main as evaluate
from train_adversarial_defense import main

pytestmark = pytest.mark.usefixtures("short_waves")

LOADER = """
import keras

class Halve(keras.layers.Layer):
    def call(self, x):
        return x / 2

def load(file="custom.keras"):
    return keras.saving.load_model(file, custom_objects={"Halve": Halve})
"""


@pytest.fixture
def data(mnist, digits):
    x, y = mnist.train.select(np.arange(50_000, 51_500)).arrays()
    np.savez("data.npz", x_train=x, y_train=y, x_test=digits[0][:100], y_test=digits[1][:100])
    return "--data", "data.npz"


@pytest.fixture
def guide_model(digit_model):
    """The layout of Keras's guide to transfer learning, for 0-255 images."""
    backbone = keras.models.clone_model(digit_model)
    backbone.set_weights(digit_model.get_weights())
    backbone = keras.Model(backbone.inputs[0], backbone.layers[-2].input)
    backbone.trainable = False
    image, head = keras.Input((28, 28, 1)), layers.Dense(10)
    x = keras.Sequential([layers.RandomFlip("vertical"), layers.RandomRotation(0.1)])(image)
    x = backbone(layers.Rescaling(1 / 255)(x), training=False)
    model = keras.Model(image, head(layers.Dropout(0.2)(x)))
    head.set_weights(digit_model.layers[-2].get_weights())
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.save("mine.keras")
    return model


def test_a_transfer_learning_model_comes_back_harder_to_fool(
    run, data, guide_model, digits, quick_table
):
    stored = Path("mine.keras").read_bytes()
    status, out, _ = run(main, "--model", "mine.keras", *data, "--eps", 0.1, "--epochs", 4)
    table, result = (
        read_json("output/report.json")["table"],
        keras.saving.load_model("output/pgd.keras"),
    )
    assert (status, [*table], Path("mine.keras").read_bytes()) == (0, ["original", "pgd"], stored)
    assert "opening up 12 frozen" in out
    assert f"took clean accuracy from {table['original']['clean']:.1%} to" in out

    # It drops in: the same layers, inputs and frozen parts.
    assert [*map(type, result.layers)] == [*map(type, guide_model.layers)]
    assert len(result.trainable_weights) == 2
    for old, new in zip(guide_model.weights, result.weights, strict=True):
        assert not np.array_equal(old, new)
    assert result.evaluate(digits[0] * 255, digits[1], verbose=0)[1] > 0.9
    before, after = (
        np.mean(~pgd(Classifier(m), *digits, 0.1).success) for m in (guide_model, result)
    )
    assert after > before + 0.4

    assert run(main, "--resume")[0] == 0
    assert read_json("output/report.json")["table"] == table


def test_hardening_that_does_not_help_exits_1(run, data, guide_model):
    flags = ("--eps", 0.1, "--epochs", 1, "--limit", 200, "--learning-rate", 1e-9)
    status, out, error = run(main, "--model", "mine.keras", *data, *flags)
    assert (status, read_json("output/report.json")["recommended"]) == (1, None)
    assert "did not help" in error
    assert "keep the original" in out


def test_a_loader_with_a_custom_layer(run, data, digit_model, quick_table):
    Path("mine.py").write_text(LOADER)
    exec(LOADER, space := {})
    keras.Sequential([keras.Input((28, 28, 1)), space["Halve"](), digit_model]).save("custom.keras")
    flags = ("--input-range", 0, 2, "--eps", 0.1, "--epochs", 2, "--limit", 200, "--quiet")
    run(main, "--model", "mine.py:load", *data, *flags)
    old, new = (
        space["load"](file).get_weights()[0] for file in ("custom.keras", "output/pgd.keras")
    )
    assert 0 < np.abs(new - old).max() < old.std()


def test_photos_but_no_model(run, quick_table):
    labels = np.arange(60) % 2
    # So faint that an attack is soon over.
    images = np.random.uniform(0.45, 0.47, (60, 8, 8, 3)) + 0.06 * np.eye(3)[labels, None, None]
    write_class_folders("photos", images, labels, ["red", "green"])
    run(main, "--model", "resnet18", "--data", "photos", "--epochs", 1, "--eps", "8/255", "--quiet")
    assert Path("output/checkpoints/pgd.npz").exists()
    assert read_json("output/report.json")["table"]["original"]["clean"] == 1
    flags = ("--data", "photos", "--attacks", "fgsm", "--eps", "1/255", "--json", "r.json")
    run(evaluate, "--model", "output/original.keras", *flags)
    assert (read_json("r.json")["images"], read_json("r.json")["clean_accuracy"]) == (12, 1)


def test_what_cannot_be_hardened_is_refused_before_any_file_is_written(refused, data, guide_model):
    Path("scores.py").write_text("def load():\n    return lambda x: x.reshape(len(x), -1)[:, :10]")
    scores = ("--model", "scores.py:load", "--input-range", 0, 1, "--input-shape", 28, 28, 1)
    arrays = dict(np.load("data.npz"))
    np.savez("few.npz", **arrays | {"y_train": arrays["y_train"].clip(0, 8)})
    for flags, words in [
        ((*scores, *data), "--model resnet18"),
        (("--model", "mine.keras", *data, "--defense", "finetune"), "use pgd"),
        (("--model", "mine.keras", *data, "--arch", "large"), "for a new network"),
        (("--model", "mine.keras", "--data", "few.npz"), "would forget"),
        (("--model", "resnet18", *data, "--bgr"), "for your own model"),
        (("--model", "resnet18", *data, "--defense", "pgd", "ibp"), "use pgd"),
        (("--model", "mine.keras", *data, "--defense", "pgd", "ibp"), "plain chain"),
        (("--arch", "deep-photo", "--defense", "ibp", *data), "another --arch"),
        (("--preprocess", "tf", *data), "add --model"),
    ]:
        assert words in refused(main, *flags)
    assert not Path("output").exists()
