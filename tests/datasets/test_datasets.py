import gzip
from pathlib import Path

import keras
import numpy as np
import pytest
from helpers import write_class_folders
from PIL import Image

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
    [PIXELS, PIXELS / 255, PIXELS * 1.0, PIXELS.transpose(0, 3, 1, 2)],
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
        ({"x": PIXELS / 64 - 2, "y": LABELS}, "declare the pipeline"),
        ({"x": PIXELS, "y": LABELS - 1}, "from 0"),
        ({"x": PIXELS, "y": LABELS.astype(object)}, "numeric arrays"),
        ({"x": PIXELS.reshape(30, -1), "y": LABELS}, "plane after another; reshape"),
        ({"x": PIXELS.astype("uint16") * 16, "y": LABELS}, "which value is white"),
        ({"x": PIXELS // 15, "y": LABELS}, "which value is white"),
        ({"x": PIXELS // 15 * 1.0, "y": LABELS}, "which value is white"),
        ({"x": PIXELS / 2.55, "y": LABELS}, "which value is white"),
        ({"x": PIXELS / 255**2, "y": LABELS}, "which value is white"),
        ({"x": PIXELS.reshape(30, 3, 36), "y": LABELS}, "unclear"),
        ({"x_train": PIXELS, "y_train": LABELS, "x_test": PIXELS}, "no labels for x_test"),
        ({"x_train": PIXELS, "y_train": LABELS, "x": PIXELS, "y": LABELS}, "which part"),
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
    write_class_folders("data/test", PIXELS[:1, ::-1] / 255, [4], "abcde")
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


def test_a_limit_is_a_fair_sample_of_sorted_sets_that_were_joined():
    labels = np.tile(np.repeat(np.arange(10), 150), 2)
    np.savez("joined.npz", x=np.resize(PIXELS, (3000, 6, 6, 3)), y=labels)
    assert np.bincount(load_data("joined.npz").test.first(100).labels).tolist() == [10] * 10


def test_mnist_has_no_test_image_among_its_training_images(mnist):
    assert len(mnist.for_training()[1]) == 10_000


@pytest.mark.parametrize(("axes", "words"), [((0, 1, 2, 3), "pixel"), ((0, 3, 1, 2), "plane")])
def test_flat_colour_rows_are_read_either_way(pig, axes, words):
    patches = np.stack([pig[::8, ::8][i : i + 16, i : i + 16] for i in range(30)])
    rows = patches.transpose(axes).reshape(30, -1)
    np.savez("data.npz", data=rows, labels=LABELS)
    assert_holds(load_data("data.npz").test, patches)
    assert words in load_data("data.npz").test.describe()
    assert_holds(load_data("data.npz", rows_as_stored=True).test, rows.reshape(patches.shape))


def test_test_images_that_are_training_images_are_counted_and_left_out():
    train, test = slice(20), slice(16, 30)
    parts = {"x_train": PIXELS[train], "x_test": PIXELS[test] / 255}
    np.savez("data.npz", **parts, y_train=LABELS[train], y_test=LABELS[test])
    write_class_folders("data/train", PIXELS[train] / 255, LABELS[train], "abcde")
    write_class_folders("data/test", PIXELS[test] / 255, LABELS[test], "abcde")
    for data in (load_data("data.npz"), load_data("data")):
        assert (len(data.test), "4 test images" in data.notes[0]) == (10, True)

    Image.fromarray(PIXELS[0]).save("data/test/a/another_format.bmp")
    assert len(load_data("data").for_training()[1]) == 10


def test_transparency_is_dropped_as_keras_drops_it_and_no_glyph_goes_blank():
    ink = (PIXELS[..., :1] > 127) * np.uint8(255)
    white_on_nothing, black_on_nothing = ink.repeat(4, 3), np.concatenate([0 * PIXELS, ink], 3)
    for folder, images in (("white", white_on_nothing), ("cut", np.concatenate([PIXELS, ink], 3))):
        write_class_folders(folder, images / 255, LABELS, "abcde")
        theirs = keras.utils.image_dataset_from_directory(folder, image_size=(6, 6), shuffle=False)
        assert_holds(load_data(folder).test, *next(theirs.as_numpy_iterator()))

    write_class_folders("black", black_on_nothing / 255, LABELS, "abcde")
    for folder in ("white", "black"):
        images, _ = next(load_data(folder, on_white=True).test.chunks())
        assert (np.ptp(images, axis=(1, 2, 3)) == 1).all()
