import functools
import os
import tempfile

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import PIG
from hypothesis import settings
from keras import layers

from pyimagesearch import zoo
from pyimagesearch.classifier import Classifier
from pyimagesearch.datasets import load_data
from pyimagesearch.defenses.feeding import batches
from pyimagesearch.images import read_photo
from pyimagesearch.robustness import cascade
from pyimagesearch.simplecnn import SimpleCNN
from pyimagesearch.speed.kernels import Adam, Fused
from pyimagesearch.zoo.files import save_model
from pyimagesearch.zoo.seen import Seen, remember

# Models that the tests train stay out of the user's ledger.
_KERAS_HOME = tempfile.TemporaryDirectory()
os.environ["KERAS_HOME"] = _KERAS_HOME.name

settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

# For MirroredStrategy. It has to be set before TensorFlow's first operation.
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)


def pytest_collection_modifyitems(items):
    """The slow ones first, so that both workers end together."""
    items.sort(key=lambda item: item.path.name not in ("test_docs.py", "test_train.py"))


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    keras.utils.set_random_seed(0)


@pytest.fixture
def short_waves(monkeypatch):
    """For tests of what surrounds the cascade: its long runs go to fewer images, and end sooner."""
    for name, length in (("_LONG", 20), ("_REFINING", 100), ("_MANY", 200)):
        monkeypatch.setattr(cascade, name, length)
    monkeypatch.setattr(cascade, "_SMALLEST_WAVE", (2, 2))


@pytest.fixture
def quick_table(monkeypatch):
    """For tests of training that do not read its last column: the cascade ends after PGD."""
    monkeypatch.setattr(cascade, "ATTACKS", {x: cascade.ATTACKS[x] for x in ("fgsm", "pgd")})


@pytest.fixture(scope="session")
def strategy():
    """One for all tests: two strategies in a process give their collectives the same keys."""
    return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])


@pytest.fixture(scope="session")
def mnist():
    return load_data()


@pytest.fixture(scope="session")
def digits(mnist):
    """200 test images in 0-1, and their labels."""
    return next(mnist.test.first(200).chunks())


@pytest.fixture(scope="session")
def digit_model(mnist):
    keras.utils.set_random_seed(0)
    model = SimpleCNN.build(28, 28, 1, 10)
    train, quick = mnist.train.first(10_000), Fused(model, steps=312)
    quick.compile(optimizer=Adam(1e-3), loss="sparse_categorical_crossentropy")
    quick.fit(batches(train, 64, seed=0), epochs=2, shuffle=False, verbose=0)
    remember(model, Seen(train.digests))
    return model


@pytest.fixture(scope="session")
def digit_classifier(digit_model):
    return Classifier(digit_model, (0, 1))


@pytest.fixture(scope="session")
def digit_file(digit_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "digits.keras"
    save_model(digit_model, path)
    return path


_built_once = functools.cache(zoo.imagenet_model)


@pytest.fixture
def shared_resnets(monkeypatch):
    """For tests that do not change them: each is built and traced once, not for each command."""
    monkeypatch.setattr(zoo, "imagenet_model", _built_once)


@pytest.fixture(scope="session")
def resnet():
    return zoo.load_classifier()


@pytest.fixture(scope="session")
def pig():
    return read_photo(PIG).pixels


@pytest.fixture(scope="session")
def colour_file(tmp_path_factory):
    """A quick stand-in for ResNet50: three classes at 32x24, which see only a change in detail."""
    model = keras.Sequential(
        [
            keras.Input((24, 32, 3)),
            layers.Rescaling(1 / 255),
            layers.Flatten(),
            layers.Dense(3, "softmax"),
        ]
    )
    pairs = np.random.default_rng(0).normal(size=(24, 16, 1, 3, 3))
    kernel = np.concatenate([pairs, -pairs], axis=2).reshape(-1, 3)
    model.set_weights([0.3 * kernel, np.array([6.0, 0, 0])])
    path = tmp_path_factory.mktemp("models") / "colour.keras"
    model.save(path)
    return path


@pytest.fixture
def run(capsys):
    """Call a command in this process. Returns its exit status, stdout and stderr."""

    def call(main, *arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return call


@pytest.fixture
def refused(run):
    """Call a command that must exit with 2 and one line on stderr. Returns that line."""

    def call(main, *arguments):
        status, _, error = run(main, *arguments)
        assert status == 2
        assert len(error.strip().splitlines()) == 1
        return error

    return call
