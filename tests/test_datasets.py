import gzip
from pathlib import Path

import keras
import numpy as np
import pytest
from helpers import write_class_folders

from pyimagesearch.datasets import load_data
from pyimagesearch.errors import InputError

PIXELS = np.random.default_rng(0).integers(256, size=(30, 6, 6, 3), dtype=np.uint8)
LABELS = np.arange(30) % 5


def assert_holds(split, pixels, labels=LABELS):
    images, found = next(split.chunks())
    np.testing.assert_allclose(images * 255, pixels, atol=1e-3)
    assert np.array_equal(found, labels)


def test_mnist_is_whole(mnist):
    assert (len(mnist.train), len(mnist.test), mnist.test.shape) == (60_000, 10_000, (28, 28, 1))


@pytest.mark.parametrize(
    "images",
    [PIXELS, PIXELS / 255, PIXELS * 1.0, PIXELS.transpose(0, 3, 1, 2), PIXELS.reshape(30, -1)],
)
@pytest.mark.parametrize("labels", [LABELS, LABELS[:, None], LABELS * 1.0, np.eye(5)[LABELS]])
def test_array_layouts(images, labels):
    np.savez("data.npz", x_test=images, y_test=labels)
    assert_holds(load_data("data.npz").test, PIXELS)


@pytest.mark.parametrize(
    "keys", [("images", "labels"), ("X", "y"), ("testX", "testY"), ("arr_0", "arr_1")]
)
def test_array_names(keys):
    np.savez("data.npz", **dict(zip(keys, (PIXELS, LABELS), strict=True)))
    assert_holds(load_data("data.npz").test, PIXELS)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": PIXELS, "y": LABELS[:7]}, "30 images"),
        ({"x": PIXELS / 64 - 2, "y": LABELS}, "standardised"),
        ({"x": PIXELS, "y": LABELS - 1}, "from 0"),
        ({"x": PIXELS, "y": LABELS.astype(object)}, "numeric arrays"),
        ({"pictures": PIXELS}, "x_test"),
    ],
)
def test_bad_arrays(arrays, message):
    np.savez("data.npz", **arrays)
    with pytest.raises(InputError, match=message):
        load_data("data.npz")


def test_idx_files_gzipped_or_not():
    for name, array in {
        "t10k-images-idx3-ubyte.gz": PIXELS[..., 0],
        "t10k-labels.idx1-ubyte": LABELS,
    }.items():
        header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
        content = header + array.astype(np.uint8).tobytes()
        Path(name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    assert_holds(load_data(".").test, PIXELS[..., :1])


def test_class_folders_are_read_as_keras_reads_them():
    write_class_folders("data", PIXELS / 255, LABELS, ["0", "1", "2", "10", "11"])
    theirs = keras.utils.image_dataset_from_directory("data", image_size=(6, 6), shuffle=False)
    for stray in ("data/.DS_Store", "data/1/._3.png", "data/1/Thumbs.db", "data/1/.cache/a.png"):
        Path(stray).parent.mkdir(exist_ok=True)
        Path(stray).write_text("stray")
    ours = load_data("data").test
    assert ours.names == ("0", "1", "10", "11", "2")
    assert_holds(ours, *next(theirs.as_numpy_iterator()))


def test_train_and_test_folders_share_their_class_numbers():
    write_class_folders("data/train", PIXELS / 255, LABELS, "abcde")
    write_class_folders("data/test", PIXELS[:1] / 255, [4], "abcde")
    data = load_data("data")
    assert (len(data.train), data.test.labels.tolist()) == (30, [4])


def test_an_unreadable_image_is_named():
    write_class_folders("data", PIXELS / 255, LABELS, "abcde")
    Path("data/c/broken.png").write_text("")
    with pytest.raises(InputError, match=r"broken\.png"):
        next(load_data("data", shape=(6, 6, 3)).test.chunks())


def test_undivided_data_is_split_without_overlap():
    np.savez("data.npz", x=PIXELS, y=np.arange(30))
    train, test = load_data("data.npz").for_training()
    assert sorted([*train.labels, *test.labels]) == list(range(30))


def test_a_limit_takes_the_first_images_unless_they_are_sorted_by_class():
    np.savez("mixed.npz", x=PIXELS, y=LABELS)
    np.savez("sorted.npz", x=PIXELS, y=np.sort(LABELS))
    assert_holds(load_data("mixed.npz").test.first(6), PIXELS[:6], LABELS[:6])
    assert len(set(load_data("sorted.npz").test.first(6).labels)) > 1
