"""The tutorials' functions, called as a reader's own script would call them."""

import gc
import weakref

import cv2
import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import PIG
from keras.applications.resnet50 import preprocess_input

import predict_normal
from generate_targeted_adversary import clip_eps, generate_targeted_adversaries, preprocess_image
from pyimagesearch.datagen import generate_adversarial_batch, generate_mixed_adverserial_batch
from pyimagesearch.datasets import mnist
from pyimagesearch.errors import InputError
from pyimagesearch.fgsm import generate_image_adversary
from pyimagesearch.resnet import ResNet50
from pyimagesearch.simplecnn import SimpleCNN
from pyimagesearch.utils import decode_predictions


def test_preprocess_image():
    bgr = cv2.imread(str(PIG))
    expected = cv2.resize(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), (224, 224))[None]
    assert np.array_equal(preprocess_image(bgr), expected)
    assert np.array_equal(predict_normal.preprocess_image(bgr), expected)


def test_clip_eps():
    assert clip_eps(tf.constant([-3.0, 0.5, 3.0]), eps=1).numpy().tolist() == [-1, 0.5, 1]


def test_generate_targeted_adversaries(resnet, capsys):
    base = tf.constant(preprocess_image(cv2.imread(str(PIG))), dtype=tf.float32)
    delta = tf.Variable(tf.zeros_like(base), trainable=True)
    assert generate_targeted_adversaries(resnet.model, base, delta, 341, 189) is delta
    saved = np.clip((base + delta).numpy(), 0, 255).astype("uint8")
    assert resnet.model(preprocess_input(saved.astype("float32")))[0, 189] >= 0.99
    assert np.abs(delta).max() == 2
    assert "step: 0, loss: " in capsys.readouterr().out


def test_simple_cnn_is_the_published_network():
    model = SimpleCNN.build(width=28, height=28, depth=1, classes=10)
    assert model.count_params() == 422_538
    assert not model.compiled


def test_fgsm_agrees_with_the_published_formula(digit_model, digits):
    images, labels = tf.constant(digits[0][:32]), np.eye(10, dtype="float32")[digits[1][:32]]
    with tf.GradientTape() as tape:
        tape.watch(images)
        loss = keras.losses.mean_squared_error(labels, digit_model(images))
    expected = images + 0.1 * tf.sign(tape.gradient(loss, images))
    assert (
        np.isclose(generate_image_adversary(digit_model, images, labels, 0.1), expected).mean()
        > 0.99
    )
    clipped = generate_image_adversary(digit_model, images, labels, 0.1, clip=True)
    assert (clipped.min(), clipped.max()) == (0, 1)


def test_fgsm_sees_current_weights_and_survives_a_saturated_softmax(digit_model, digits):
    image, label = digits[0][:1], np.eye(10)[digits[1][:1]]
    model = SimpleCNN.build(28, 28, 1, 10)
    untrained = generate_image_adversary(model, image, label)
    *hidden, kernel, bias = digit_model.get_weights()
    model.set_weights([*hidden, kernel * 1000, bias * 1000])
    assert model(image).numpy().max() == 1
    trained = generate_image_adversary(model, image, label)
    assert (trained != image).mean() > 0.9
    assert (trained != untrained).mean() > 0.2


def test_fgsm_in_a_loop_traces_once_and_lets_the_model_go(digits):
    calls = []

    class Counter(keras.layers.Identity):
        def call(self, x):
            calls.append(1)
            return x

    model = keras.Sequential([keras.Input((28, 28, 1)), Counter(), SimpleCNN.build(28, 28, 1, 10)])
    calls.clear()
    for size in range(1, 6):
        generate_image_adversary(model, digits[0][:size], digits[1][:size], eps=size / 100)
    assert len(calls) == 1
    reference = weakref.ref(model)
    del model
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize(
    ("generate", "normal"),
    [(generate_adversarial_batch, 0), (generate_mixed_adverserial_batch, 20)],
)
def test_generators(digit_model, digits, generate, normal):
    images, labels = digits[0][:50], np.eye(10)[digits[1][:50]]
    batches = generate(digit_model, 40, images, labels, (28, 28, 1), eps=0.05)
    for _ in range(2):
        x, y = next(batches)
        distances = np.abs(x[:, None] - images).max(axis=(2, 3, 4))
        origins = distances.argmin(axis=1)
        assert len(set(origins)) == 40
        assert np.array_equal(y, labels[origins])
        assert np.allclose(np.sort(distances.min(axis=1)), [0] * normal + [0.05] * (40 - normal))


def test_the_mixed_generator_feeds_fit(digits):
    model, labels = SimpleCNN.build(28, 28, 1, 10), np.eye(10)[digits[1]]
    model.compile("adam", "categorical_crossentropy")
    batches = generate_mixed_adverserial_batch(model, 32, digits[0], labels, (28, 28, 1), eps=0.1)
    first, last = model.fit(batches, steps_per_epoch=10, epochs=2, verbose=0).history["loss"]
    assert last < first


def test_an_edited_model_is_traced_again(digits):
    model = keras.Sequential(
        [keras.Input((28, 28, 1)), keras.layers.Flatten(), keras.layers.Dense(10)]
    )

    def agrees_with_a_new_copy():
        copy = keras.models.clone_model(model)
        copy.set_weights(model.get_weights())
        return np.array_equal(*(generate_image_adversary(m, *digits, 0.1) for m in (model, copy)))

    assert agrees_with_a_new_copy()
    model.layers[-1].activation = keras.activations.tanh
    assert agrees_with_a_new_copy()
    model.add(keras.layers.Dense(10))
    assert agrees_with_a_new_copy()
    model.pop()
    assert agrees_with_a_new_copy()


def test_fgsm_can_be_stepped_through_eagerly(digit_model, digits):
    compiled = generate_image_adversary(digit_model, digits[0][:2], digits[1][:2])
    tf.config.run_functions_eagerly(True)
    try:
        eager = generate_image_adversary(digit_model, digits[0][:2], digits[1][:2])
    finally:
        tf.config.run_functions_eagerly(False)
    assert np.mean(eager == compiled) > 0.99


def test_the_stand_ins_for_downloads():
    (trainX, trainY), (testX, testY) = mnist.load_data()
    assert (trainX.shape, testX.shape, trainX.dtype) == (
        (60_000, 28, 28),
        (10_000, 28, 28),
        "uint8",
    )
    assert (trainY[:3].tolist(), testY[:3].tolist()) == ([5, 0, 4], [7, 2, 1])

    image = preprocess_input(preprocess_image(cv2.imread(str(PIG))))
    with pytest.raises(InputError, match="random weights"):
        ResNet50(weights=None)
    predictions = ResNet50(weights="imagenet").predict(image, verbose=0)
    (top,) = decode_predictions(predictions, top=3)
    assert (len(top), top[0]) == (3, ("n02395406", "hog", predictions.max()))
