"""No figure, and no choice of epoch, rests on images that the model was trained on."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import write_class_folders
from keras import layers

from pyimagesearch.classifier import Classifier
from pyimagesearch.datasets.splits import from_arrays
from pyimagesearch.defenses import defend
from pyimagesearch.errors import InputError
from pyimagesearch.evaluate import main
from pyimagesearch.robustness import evaluate

QUIET = {"input_range": (0, 1), "verbose": 0, "eps": 0.02, "epochs": 3}


class Witness(layers.Layer):
    """Notes the number, in the top row, of each image that it is trained on."""

    def __init__(self):
        super().__init__()
        self.numbers = set()

    def call(self, x, training=False):
        if training:
            tf.numpy_function(lambda x: self.numbers.update(numbers_of(x)), [x], [])
        return x


def numbers_of(images):
    return (np.rint(images[:, 0, :10, 0]) @ 2 ** np.arange(10)).astype(int).tolist()


@pytest.fixture
def numbered(mnist):
    images, labels = next(mnist.train.first(600).chunks())
    images[:, 0, :10, 0] = np.arange(600)[:, None] >> np.arange(10) & 1
    return images, labels


def linear(*first):
    return keras.Sequential([keras.Input((28, 28, 1)), *first, layers.Flatten(), layers.Dense(10)])


def test_images_are_kept_back_from_a_pipeline_that_reshuffles(numbered):
    model, (images, labels) = linear(witness := Witness()), numbered
    history = defend(
        model, tf.data.Dataset.from_tensor_slices(numbered).shuffle(600).batch(32), **QUIET
    )
    unseen = sorted({*range(600)} - witness.numbers)
    right = Classifier(model, (0, 1)).predict(images[unseen]) == labels[unseen]
    assert len(unseen) == 60
    assert history.epochs[history.best_epoch - 1]["val_accuracy"] == right.mean()


def test_with_a_pipeline_that_augments_no_epoch_is_chosen(numbered):
    pipeline = tf.data.Dataset.from_tensor_slices(numbered).shuffle(600).batch(32)
    noisy = pipeline.map(lambda x, y: (x * tf.random.uniform(tf.shape(x), 0.8, 1), y))
    history = defend(linear(), noisy, **QUIET)
    assert history.best_epoch == 3
    assert not [name for name in history.epochs[0] if name.startswith("val")]


def test_training_images_among_the_validation_images_do_not_count(numbered, digits):
    both = tuple(np.concatenate([a[:100], b[:50]]) for a, b in zip(numbered, digits, strict=True))
    assert defend(linear(), numbered, validation=both, **QUIET).epochs[0]["val_images"] == 50
    with pytest.raises(InputError, match="every validation image"):
        defend(linear(), numbered, validation=numbered, **QUIET)


def test_a_second_training_keeps_back_what_the_first_kept_back(numbered):
    model = linear(witness := Witness())
    defend(model, numbered, **QUIET | {"epochs": 10})
    history = defend(model, numbered, seed=1, learning_rate=1e-5, **QUIET)  # shifts harm this model
    assert (len(witness.numbers), history.epochs[0]["val_images"]) == (540, 60)


def test_the_record_survives_keras_own_save_and_load(numbered, digits):
    defend(model := linear(), numbered, **QUIET | {"epochs": 10})
    model.save("mine.keras")
    both = tuple(np.concatenate([a[:100], b[:50]]) for a, b in zip(numbered, digits, strict=True))
    for copy in (model, keras.saving.load_model("mine.keras")):
        classifier = Classifier(copy, (0, 1))
        report = evaluate(classifier, both, attacks=["fgsm"])
        assert (report.rows.tolist(), report.seen_in_training) == ([*range(100, 150)], 100)
        assert evaluate(classifier, both, attacks=["fgsm"], limit=20).rows.min() >= 100
        with pytest.raises(InputError, match="trained on all 600"):
            evaluate(classifier, numbered)


def test_the_training_images_are_known_in_any_form(refused, digit_file, mnist):
    write_class_folders("pictures", *next(mnist.train.first(60).chunks()), "0123456789")
    assert "trained on all 60" in refused(main, "--model", digit_file, "--data", "pictures")


@pytest.mark.parametrize("wrap", [lambda data: data, lambda data: data.cache().prefetch(1)])
def test_files_that_keras_resized_are_known_in_their_folder(refused, numbered, wrap):
    write_class_folders(
        "data", numbered[0].repeat(3, 1).repeat(3, 2)[:, 7:, 4:], numbered[1], "0123456789"
    )
    data = keras.utils.image_dataset_from_directory(
        "data", color_mode="grayscale", image_size=(28, 28)
    )
    defend(model := linear(), wrap(data), **QUIET)
    model.save("mine.keras")
    flags = ("--model", "mine.keras", "--input-range", 0, 1, "--data", "data")
    assert "trained on all 600" in refused(main, *flags)


def test_cropped_images_are_known_again(numbered):
    large = numbered[0].repeat(2, 1).repeat(2, 2), numbered[1]
    write_class_folders("data", *large, "0123456789")
    for data in (from_arrays(*large).with_digests(), "data"):
        defend(cropping := Classifier(linear(), (0, 1), crop=0.9), data, **QUIET)
        if data == "data":  # of undivided folders, a fifth is kept for testing
            assert evaluate(cropping, data, attacks=["fgsm"]).seen_in_training == 480
        else:
            with pytest.raises(InputError, match="trained on all 600"):
                evaluate(cropping, large)


def test_a_training_part_is_refused_for_a_model_that_may_have_seen_more(numbered, mnist):
    defend(model := linear(), numbered, **QUIET)
    with pytest.raises(InputError, match="are training images"):
        evaluate(Classifier(model, (0, 1)), mnist.train, limit=50)
