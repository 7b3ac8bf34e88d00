"""Model files of every kind, and loaders."""

import json
import runpy
import shutil
import sys
import zipfile
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import PIG, read_json

import generate_targeted_adversary
import predict_normal
from pyimagesearch import evaluate as command
from pyimagesearch.attacks import fgsm
from pyimagesearch.errors import InputError
from pyimagesearch.zoo import load_classifier

IMAGES = np.random.default_rng(0).uniform(0.1, 0.9, (12, 12, 12, 3)).astype(np.float32)


@pytest.fixture(scope="module")
def keras2():
    return pytest.importorskip("tf_keras")


def small(library, *middle):
    layers = library.layers
    head = [layers.Flatten(), layers.Dense(3, "softmax")]
    return library.Sequential([library.Input((12, 12, 3)), *middle, *head])


@pytest.fixture(scope="module")
def old_model(keras2):
    """With what Keras 3 cannot open, or would compute differently."""
    layers, image = keras2.layers, keras2.Input((12, 12, 3))
    x = layers.DepthwiseConv2D(3)(tf.nn.swish(image[..., ::-1] * 2 - 1))
    x = layers.SpatialDropout2D(0.5)(layers.SeparableConv2D(4, 3, activation="hard_sigmoid")(x))
    return small(keras2, keras2.Model(image, x))


@pytest.mark.parametrize("name", ["m.h5", "m.model", "hdf5.keras", "folder", "m.keras", "m.zip"])
def test_keras_2_files_keep_outputs_and_gradients(keras2, old_model, name):
    model = old_model
    if name in ("m.keras", "m.zip"):  # that format cannot store a slice
        model = small(keras2, keras2.layers.SeparableConv2D(4, 3, activation="hard_sigmoid"))
    saved = {"m.zip": "m.keras", "m.model": "m.h5", "hdf5.keras": "m.h5"}.get(name, name)
    model.save(saved)
    shutil.move(saved, name)

    with tf.GradientTape() as tape:
        tape.watch(x := tf.constant(IMAGES))
        loss = -tf.math.log((outputs := model(x))[:, 0])
    classifier = load_classifier(name, (0, 1))
    for count in (1, 12):
        np.testing.assert_allclose(classifier.outputs(IMAGES[:count]), outputs[:count], atol=1e-6)
    signs = np.sign(fgsm(classifier, IMAGES, 0, 0.01).images - IMAGES)
    assert np.mean(signs == np.sign(tape.gradient(loss, x))) > 0.999


def test_without_the_extra(keras2, old_model, monkeypatch):
    old_model.save("hard.h5")
    small(keras2, keras2.layers.Conv2D(2, 3, activation="relu")).save("plain.h5")
    monkeypatch.setitem(sys.modules, "tf_keras", None)
    assert load_classifier("plain.h5", (0, 1)).classes == 3
    with pytest.raises(InputError, match=r"pip install .*keras2"):
        load_classifier("hard.h5", (0, 1))


def with_plan(path, edit):
    with h5py.File(path, "r+") as file:
        file.attrs["model_config"] = edit(file.attrs["model_config"])


def test_keras_2_files_run_no_code(keras2, old_model):
    for name in ("lambda.h5", "lambda.keras"):
        small(keras2, keras2.layers.Lambda(lambda x: (Path("ran").touch(), x)[1])).save(name)
    Path("ran").unlink()
    old_model.save("call.h5")
    with_plan("call.h5", lambda plan: plan.replace("math.multiply", "io.write_file"))
    small(keras2).save("plain.keras")
    with zipfile.ZipFile("plain.keras") as old, zipfile.ZipFile("module.keras", "w") as new:
        plan = json.loads(old.read("config.json"))
        plan["config"]["layers"][1] |= {"module": "keras.utils", "class_name": "get_file"}
        for name in old.namelist():
            new.writestr(name, json.dumps(plan) if name == "config.json" else old.read(name))
    old_model.save("link.h5")
    with h5py.File("link.h5", "r+") as file:
        file["model_weights/more"] = h5py.ExternalLink("call.h5", "/")

    hints = {"lambda.h5": "Lambda", "lambda.keras": "Lambda", "call.h5": "write_file"}
    for name, hint in (hints | {"module.keras": "get_file", "link.h5": "other files"}).items():
        with pytest.raises(InputError, match=hint):
            load_classifier(name, (0, 1))
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    "place", [{"module": "keras.utils", "registered_name": "get_file"}, {"module": "keras_other"}]
)
def test_a_keras_2_function_cannot_stand_for_another(keras2, place):
    small(keras2).save("plain.keras")
    with zipfile.ZipFile("plain.keras") as old, zipfile.ZipFile("edited.keras", "w") as new:
        plan = json.loads(old.read("config.json"))
        activation = {"class_name": "function", "config": "relu", **place}
        plan["config"]["layers"][-1]["config"]["activation"] = activation
        for name in old.namelist():
            new.writestr(name, json.dumps(plan) if name == "config.json" else old.read(name))
    with pytest.raises(InputError, match="has the function"):
        load_classifier("edited.keras", (0, 1))


@pytest.mark.parametrize(
    "effect",
    [
        lambda: tf.io.write_file("ran", "yes"),
        lambda: tf.print("yes", output_stream="file://ran"),
        lambda: tf.debugging.assert_equal(tf.io.read_file("ran"), ""),
    ],
)
def test_a_graph_that_touches_files(effect):
    module = tf.Module()

    @tf.function(input_signature=[tf.TensorSpec([None, 12, 12, 3])])
    def serve(x):
        tf.cond(tf.reduce_sum(x) > 0, tf.function(lambda: (effect(), 0)[1]), lambda: 0)
        return tf.reduce_mean(x, [1, 2])

    tf.saved_model.save(module, "folder", signatures=serve)
    with pytest.raises(InputError, match="could reach files"):
        load_classifier("folder", (0, 1))
    assert not Path("ran").exists()


@pytest.mark.parametrize("name", ["m.h5", "m.keras", "exported"])
def test_keras_3_with_preprocess_input_inside(name):
    image = keras.Input((12, 12, 3))
    x = keras.applications.resnet50.preprocess_input(image) / 50
    model = keras.Model(image, small(keras, keras.layers.Conv2D(4, 3, activation="relu"))(x))
    model.export(name, verbose=False) if name == "exported" else model.save(name)
    shutil.move(name, "model.bin")
    found = load_classifier("model.bin").outputs(IMAGES)
    np.testing.assert_allclose(found, model(IMAGES * 255), atol=1e-5)


LOADERS = """
import keras, numpy as np
def model(): return keras.saving.load_model(FILE)
def first_output():
    inner = model()
    both = keras.Model(inner.inputs[0], [inner.outputs[0], inner.layers[0].output])
    return lambda x: both(x)[0]
def only_scores():
    inner = model()
    return lambda x: [inner(x.copy()).numpy()]
def broken(): return 1 / 0
def forgetful(): model()
def predicting():
    inner = model()
    return lambda x: inner.predict(x, verbose=0)
class Halve(keras.Layer):
    def call(self, x): return x / 2
def custom(): return keras.saving.load_model("custom.keras", {"Halve": Halve})
"""


@pytest.fixture
def loaders(digit_file):
    Path("mine.py").write_text(f"FILE = {str(digit_file)!r}{LOADERS}")


def test_loaders(run, loaders):
    def figures(function, *more):
        flags = ("--input-range", 0, 1, "--limit", 30, "--eps", 0.3, "--json", "r.json", *more)
        assert run(command.main, "--model", f"mine.py:{function}", *flags)[0] == 0
        return read_json("r.json")["results"][0]["accuracy_after"]

    assert figures("model", "--attacks", "fgsm") == figures("first_output", "--attacks", "fgsm")
    blind = figures("only_scores")
    assert [*blind] == ["square"]
    assert blind["square"] < 0.1


def test_a_custom_layer_and_predict(run, refused, loaders):
    own = runpy.run_path("mine.py")
    keras.Sequential([keras.Input((28, 28, 1)), own["Halve"](), own["model"]()]).save(
        "custom.keras"
    )

    def scores(model, white):
        flags = ("--model", model, "--input-range", 0, white, "--json", "p.json")
        assert run(predict_normal.main, "-i", PIG, *flags)[0] == 0
        return [entry["confidence"] for entry in read_json("p.json")[0]["predictions"]]

    assert "FILE.py:FUNCTION" in refused(predict_normal.main, "-i", PIG, "--model", "custom.keras")
    assert scores("mine.py:custom", 2) == pytest.approx(scores("mine.py:predicting", 1), abs=1e-5)


def test_what_loaders_cannot_do(refused, loaders):
    def error(model):
        return refused(predict_normal.main, "-i", PIG, "--model", model, "--input-range", 0, 1)

    assert "line 11 raised ZeroDivisionError" in error("mine.py:broken")
    assert "returned nothing" in error("mine.py:forgetful")
    assert "no function absent" in error("mine.py:absent")
    assert "mine.py:load" in error("mine.py")
    Path("net.onnx").write_bytes(b"\x08\x07")
    assert "FILE.py:FUNCTION" in error("net.onnx")
    flags = ("-i", PIG, "-o", "a.png", "-t", 1, "--input-range", 0, 1)
    message = refused(generate_targeted_adversary.main, *flags, "--model", "mine.py:only_scores")
    assert "needs gradients" in message
