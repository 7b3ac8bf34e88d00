"""Folder layouts: each is read as it was meant, or refused."""

import itertools
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from pyimagesearch.datasets import load_data
from pyimagesearch.errors import InputError

NUMBERS = itertools.count(1)


def put(folder, count=2):
    """Images that each hold a number of their own. Returns those."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    numbers = [*itertools.islice(NUMBERS, count)]
    for number in numbers:
        Image.new("RGB", (2, 2), (*divmod(number, 256), 255)).save(f"{folder}/{number}.png")
    return numbers


def contents(split):
    """The class name that each image's number was given."""
    images, labels = next(split.chunks())
    numbers = np.rint(images[:, 0, 0, :2] * 255) @ [256, 1]
    return {int(number): split.names[label] for number, label in zip(numbers, labels, strict=True)}


@settings(max_examples=150)
@given(
    classes=st.sets(st.sampled_from(["cat", "dog", "train", "sea lion", "10", "é"]), min_size=2),
    parts=st.none()
    | st.tuples(
        st.sampled_from(["train", "Training", "training_set", "seg_train/seg_train", "TrainData"]),
        st.sampled_from(["test", "test_set", "seg_test/seg_test", "Validation", "val", "holdout"]),
    ),
    spelling=st.sampled_from([str, str.upper, "{} ".format]),
    wrapper=st.sampled_from(["", "archive", "archive/images"]),
    inner=st.sampled_from(["", "images", "linked"]),
    extras=st.sets(st.sampled_from(["output", "runs/first", ".cache", "loose", "unlabelled"])),
)
def test_every_image_gets_the_class_and_the_part_that_were_meant(
    classes, parts, spelling, wrapper, inner, extras
):
    root, elsewhere = (Path(tempfile.mkdtemp(dir=".")).absolute() for _ in range(2))
    top, meant = root / wrapper, []
    for part, spell in zip(parts or [""], (str, spelling), strict=False):
        meant.append({})
        for name in sorted(classes):
            folder = top / part / spell(name) / inner
            if inner == "linked":
                folder.parent.mkdir(parents=True)
                folder.symlink_to(folder := Path(tempfile.mkdtemp(dir=elsewhere)))
            meant[-1] |= dict.fromkeys(put(folder), name)
    for run in extras & {"output", "runs/first"}:
        put(top / run / "checkpoints")
        (top / run / "checkpoints" / "settings.json").write_text("{}")
    for extra, folder in {
        ".cache": ".cache",
        "loose": "",
        "unlabelled": "test1" * bool(parts),
    }.items():
        if extra in extras:
            put(top / folder)

    data = load_data(root)
    assert [contents(split) for split in (data.train, data.test) if split] == meant
    assert data.test.names == tuple(sorted(classes))
    assert any("left out" in note for note in data.notes) == bool(extras & {"loose", "unlabelled"})


@pytest.mark.parametrize("unlabelled", ["test", "test/unknown"])
def test_an_unlabelled_test_folder_is_named_and_left_out(unlabelled):
    for folder in ("train/cat", "train/dog", "validation/cat", "validation/dog", unlabelled):
        put(f"data/{folder}")
    data = load_data("data")
    assert (data.test.names, len(data.train), len(data.test)) == (("cat", "dog"), 4, 4)
    assert data.notes == (f"left out: {Path('data/test')}, which has no class folders",)


@pytest.mark.parametrize(
    ("folders", "cause"),
    [
        ("cat dog again/cat again/dog", "seems not to be one"),
        ("train/cat train/dog train/unlabeled test/cat", "seems not to be one"),
        ("train test", "named like a part"),
        ("cat dog test", "named like a part"),
        ("cat dog test/cat test/dog", "looks like a part"),
        ("train/cat train/dog spare/cat spare/dog", "looks like a part"),
        ("a/cat a/dog b/cat b/dog", "either level"),
        ("cat/train cat/test dog/train dog/test", "either level"),
        ("train/cat train/dog train2/cat train2/dog test/cat", "could be the training part"),
        ("train/cat train/dog test/cat test/dogs", "dogs is not in"),
        ("train/cat train/dog test/cats test/dogs", "cats is not in"),
        ("cat cat_ dog".replace("_", "\N{NO-BREAK SPACE}"), "two folders"),
    ],
)
def test_layouts_that_can_be_read_in_two_ways_are_refused(folders, cause):
    for folder in folders.split(" "):
        put(f"data/{folder}")
    with pytest.raises(InputError, match=cause):
        load_data("data")


@pytest.mark.parametrize(
    "classes", ["car train", "invalid valid", "bullet_train cat dog test_tube"]
)
def test_classes_may_have_such_names(classes):
    for name in classes.split():
        put(f"data/{name}")
    assert load_data("data").test.names == tuple(classes.split())


def test_an_archive_with_its_unlabelled_test_images_outside():
    for folder in ("a/a/train/cat", "a/a/train/dog", "a/a/valid/cat", "test/test"):
        put(f"data/{folder}")
    data = load_data("data")
    assert (len(data.train), len(data.test), len(data.notes)) == (4, 2, 1)


def test_a_class_list_settles_which_level_is_meant():
    for folder in ("cat/2019", "cat/2020", "dog/2019", "dog/2020"):
        put(f"data/{folder}")
    assert load_data("data", classes=["dog", "cat"]).test.labels.tolist() == [1] * 4 + [0] * 4


@pytest.mark.parametrize(("target", "cause"), [("..", "leads back"), ("gone", "leads nowhere")])
def test_links_that_lead_in_a_circle_or_nowhere(target, cause):
    put("data/cat"), put("data/dog")
    Path("data/cat/more").symlink_to(target)
    with pytest.raises(InputError, match=cause):
        load_data("data")
