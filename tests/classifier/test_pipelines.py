"""Declaring how a model is fed, and noticing a wrong declaration."""

from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import PIG, pixels_of, read_json, write_class_folders
from hypothesis import given
from hypothesis import strategies as st
from keras import applications, layers
from PIL import Image

import generate_targeted_adversary
import predict_normal
from pyimagesearch import evaluate as command
from pyimagesearch.classifier import Classifier
from pyimagesearch.defenses import defend
from pyimagesearch.errors import InputError
from pyimagesearch.images import fit
from pyimagesearch.images.pipeline import usual_pipelines
from pyimagesearch.images.resizing import before_crop
from pyimagesearch.robustness import evaluate
from pyimagesearch.zoo import load_classifier

NOISE = np.random.default_rng(0).random((4, 6, 6, 3), dtype=np.float32)
FLAT = keras.Sequential([keras.Input((6, 6, 3)), layers.Flatten()])


@pytest.fixture(scope="module")
def coloured(digits):
    """Digits in red or blue, and the 20 classes of digit and colour."""
    blue = np.arange(200) % 2
    ink = np.float32([[1, 0.4, 0.1], [0.1, 0.4, 1]])[blue][:, None, None]
    return digits[0] * ink, digits[1] + 10 * blue


@pytest.fixture(scope="module")
def caffe_model(digit_model):
    """Classifies those, from the output of `resnet50.preprocess_input`."""
    image = keras.Input((28, 28, 3))
    bgr = layers.Rescaling(1 / 255, np.divide([103.939, 116.779, 123.68], 255).tolist())(image)
    digit = keras.ops.log(digit_model(bgr[..., 1:2] / 0.4) + 1e-9)
    blue = keras.ops.mean(bgr[..., :1] - bgr[..., 2:], axis=(1, 2)) * 100
    body = keras.Model(image, keras.ops.concatenate([digit - blue, digit + blue], axis=1))
    return keras.Sequential([keras.Input((28, 28, 3)), layers.Identity(), body])


@pytest.mark.parametrize("bgr", [False, True])
@pytest.mark.parametrize("mode", ["caffe", "tf", "torch"])
def test_presets_are_those_of_keras(mode, bgr):
    pixels = 255 * (NOISE[..., ::-1] if bgr else NOISE)
    expected = applications.imagenet_utils.preprocess_input(pixels, mode=mode).reshape(4, -1)
    np.testing.assert_allclose(
        Classifier(FLAT, preprocess=mode, bgr=bgr).outputs(NOISE), expected, atol=1e-4
    )


def test_mean_and_std_go_by_colour():
    mean, std = [0.1, 0.2, 0.3], [0.5, 0.25, 1]
    expected = ((NOISE - mean) / std)[..., ::-1].reshape(4, -1)
    found = Classifier(FLAT, mean=mean, std=std, bgr=True).outputs(NOISE)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("pipeline", usual_pipelines(NOISE), ids=lambda p: p.flags())
def test_undo(pipeline):
    np.testing.assert_allclose(pipeline.undo(pipeline(NOISE)), NOISE, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        ({"mean": 0.5}, "together"),
        ({"mean": [123, 116, 103], "std": [58, 57, 57]}, "divide"),
        ({"mean": [0.5, 0.5], "std": 1}, "three"),
        ({"preprocess": "tf", "input_range": (-1, 1)}, "leave out"),
        ({"preprocess": "tf", "mean": 0, "std": 1}, "alone"),
        ({"input_range": (0, 1), "crop": 224}, "224/256"),
    ],
)
def test_contradictions(options, hint):
    with pytest.raises(InputError, match=hint):
        Classifier(FLAT, **options)


def test_the_crop_is_torchvisions(pig):
    height, width, _ = pig.shape
    assert width > height
    resized = Image.fromarray(pig).resize((int(256 * width / height), 256), Image.BILINEAR)
    left = round((resized.width - 224) / 2)
    expected = np.asarray(resized)[16:240, left : left + 224]
    assert np.array_equal(fit(pig, (224, 224, 3), crop=0.875), expected)


@given(st.integers(1, 900), st.integers(1, 900), st.integers(4, 64), st.floats(0.1, 1))
def test_a_saved_frame_is_cropped_without_resizing(height, width, side, crop):
    photo = np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)
    shape = (side, side + 3, 3)
    frame = fit(photo, before_crop(shape, crop), crop=1)
    top, left = (round((frame.shape[axis] - shape[axis]) / 2) for axis in (0, 1))
    assert fit(photo, shape, crop=crop).shape == shape
    assert np.array_equal(fit(frame, shape, crop=crop), frame[top:, left:][:side, : side + 3])


@pytest.mark.parametrize("more", [(), ("--keep-size", "--eps", "4/255")])
def test_a_file_holds_under_the_declared_crop(run, more, shared_resnets):
    Image.open(PIG).reduce(2).save("pig.png")
    model, files = ("--model", "resnet18", "--crop", 0.875), ("-i", "pig.png", "-o", "a.png")
    assert run(generate_targeted_adversary.main, *files, "-t", 1, *model, *more)[0] == 0
    assert pixels_of("a.png").shape == (pixels_of("pig.png").shape if more else (256, 256, 3))
    assert "1. goldfish: 99" in run(predict_normal.main, "-i", "a.png", *model)[1]


@pytest.mark.parametrize(
    "wrong",
    [{"input_range": (0, 255)}, {"preprocess": "torch"}, {"preprocess": "caffe", "bgr": True}],
)
def test_a_wrong_declaration_is_noticed(caffe_model, coloured, wrong):
    with pytest.raises(InputError, match=r"with --preprocess caffe 9\d"):
        evaluate(Classifier(caffe_model, **wrong), coloured, attacks=["fgsm"])


def test_a_range_that_is_accurate_but_wrong(refused, run, digit_model):
    digit_model.save("mine.keras")
    flags = ("--model", "mine.keras", "--input-range", 0, 255, "--limit", 50, "--attacks", "fgsm")
    assert "with --input-range 0 1" in refused(command.main, *flags)
    assert run(command.main, *flags, "--insist")[0] == 0


def test_the_pipeline_of_training_is_believed_and_no_other(digits):
    """Bright images are class 1, but this model says so only with more contrast than 0-1 has."""
    model = keras.Sequential([keras.Input((28, 28, 1)), layers.Flatten(), layers.Dense(2)])
    model.set_weights([np.tile([0, 1 / 784], (784, 1)), np.array([0, -0.5])])
    kinds = np.arange(200) % 3
    images = np.float32([0, 0.3, 0.9])[kinds, None, None, None] + digits[0] / 1000
    data, options = (images, np.minimum(kinds, 1)), {"eps": 0.01, "attacks": ["fgsm"]}
    with pytest.raises(InputError, match="insist"):
        evaluate(Classifier(model, (0, 1)), data, **options)

    other = (data[0] + 1e-2 * np.random.default_rng(0).random(images.shape, "f"), data[1])
    defend(model, other, eps=0.01, input_range=(0, 1), epochs=1, learning_rate=1e-7, verbose=0)
    assert evaluate(Classifier(model, (0, 1)), data, **options).clean_accuracy < 0.7
    with pytest.raises(InputError, match="insist"):
        evaluate(Classifier(model, (-1, 1)), data, **options)


def test_inside_outside_and_in_the_arrays_agree(caffe_model, coloured):
    image = keras.Input((28, 28, 3))
    inside = keras.Model(image, caffe_model(applications.resnet50.preprocess_input(image)))
    outside, (images, labels) = Classifier(caffe_model, preprocess="caffe"), coloured
    stored = applications.resnet50.preprocess_input(images * 255)
    reports = [
        evaluate(classifier, (x, labels), 0.03, attacks=["fgsm", "pgd"])
        for classifier, x in (
            (Classifier(inside, (0, 255)), images),
            (outside, images),
            (outside, stored),
        )
    ]
    counts = [report.results[0].robust.sum() for report in reports]
    assert 10 < min(counts) <= max(counts) <= min(min(counts) + 1, 180)


def test_arrays_in_the_models_range_with_names(run, digit_model, digits):
    image = keras.Input((28, 28, 1))
    keras.Model(image, digit_model(image * 0.5 + 0.5)).save("mine.keras")
    names = "zero one two three four five six seven eight nine".split()  # noqa: SIM905
    np.savez("data.npz", images=2 * digits[0] - 1, labels=digits[1], label_names=names)
    flags = ("--model", "mine.keras", "--data", "data.npz", "--attacks", "fgsm", "--json", "r.json")
    assert "7=seven" in run(command.main, *flags, "--input-range", -1, 1)[1]
    assert read_json("r.json")["clean_accuracy"] > 0.9
    assert run(command.main, *flags, "--input-range", 0, 1)[0] == 2


@pytest.fixture(scope="module")
def mobilenet():
    return applications.MobileNet((32, 32, 3), alpha=0.25, weights=None, classes=3)


def test_a_backbone_contradicts_the_declaration(mobilenet, refused, run):
    mobilenet.save("net.keras")
    flags = ("-i", PIG, "--model", "net.keras")
    assert "usually takes --preprocess tf" in refused(predict_normal.main, *flags)
    assert "use --preprocess tf" in refused(predict_normal.main, *flags, "--input-range", 0, 1)
    assert run(predict_normal.main, *flags, "--input-range", 0, 1, "--insist")[0] == 0
    assert run(predict_normal.main, *flags, "--mean", 0.5, "--std", 0.5)[0] == 0


def test_preprocessing_inside_counts_and_survives_hdf5(mobilenet):
    image = keras.Input((32, 32, 3))
    keras.Model(image, mobilenet(applications.mobilenet.preprocess_input(image))).save("net.h5")
    classifier = load_classifier("net.h5")
    assert classifier.input_range == (0, 255)
    classifier.check_declaration()
    with pytest.raises(InputError, match="use --input-range 0 255"):
        load_classifier("net.h5", preprocess="tf").check_declaration()


def test_a_shuffling_dataset_from_a_directory(digit_model, digits):
    write_class_folders("data", *digits, "0123456789")
    options = {"image_size": (28, 28), "color_mode": "grayscale", "label_mode": "categorical"}
    data = keras.utils.image_dataset_from_directory("data", **options)
    classifier = Classifier(digit_model, (0, 1))
    figures = [
        evaluate(classifier, given, attacks=["fgsm"]).results[0].robust_accuracy
        for given in (
            data,
            digits,
            Path("data"),
            tf.data.Dataset.from_tensor_slices(digits).batch(7),
        )
    ]
    assert len({*figures}) == 1
    assert 0 < figures[0] < 0.9


def test_rescaling_twice(refused, colour_file):
    flags = ("-i", PIG, "--model", colour_file, "--input-range", 0, 1)
    assert "scales 0-255 pixels itself" in refused(predict_normal.main, *flags)


def test_clipping_is_no_rescaling():
    model = keras.Sequential(
        [keras.Input((6, 6, 3)), layers.ReLU(1.0), layers.Flatten(), layers.Dense(2)]
    )
    Classifier(model, (0, 1)).check_declaration()
    with pytest.raises(InputError, match="does not record"):
        Classifier(model)
