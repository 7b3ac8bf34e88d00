"""Photos that are named as ImageNet's are."""

import shutil
from pathlib import Path

import pytest
from helpers import PIG, read_json

from pyimagesearch import evaluate as command
from pyimagesearch.datasets import load_data
from pyimagesearch.errors import InputError
from pyimagesearch.utils import imagenet_names


def copy_pig(*names):
    for name in names:
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(PIG, Path("data", name))


@pytest.mark.parametrize(
    "names",
    [
        ("n01443537/a.jpg", "n02395406/n02395406_1.JPEG"),
        ("n01443537_7.JPEG", "ILSVRC2012_val_00000001_n02395406.JPEG"),
        ("val/n01443537_goldfish.JPEG", "val/n02395406_hog.JPEG"),
        ("n01443537-goldfish/a.jpg", "n02395406-hog/a.jpg"),
        ("Goldfish/a.jpg", "hog/a.jpg"),
        ("1/a.jpg", "341/a.jpg"),
    ],
)
def test_ways_to_name_a_few_classes(names):
    copy_pig(*names)
    assert load_data("data", classes=imagenet_names()).test.labels.tolist() == [1, 341]


def test_a_name_of_two_classes():
    copy_pig("crane/a.jpg", "hog/a.jpg")
    with pytest.raises(InputError, match="134 or 517"):
        load_data("data", classes=imagenet_names())


def test_resnet18_with_a_fraction_of_a_level(run):
    copy_pig("n02395406_1.jpg")
    flags = ("--model", "resnet18", "--data", "data", "--attacks", "pgd", "--json", "r.json")
    status, out, _ = run(command.main, *flags, "--crop", 0.875, "--eps", "0.01/255", "2/255")
    assert (status, "341=hog (1)" in out) == (0, True)
    assert [result["robust_accuracy"] for result in read_json("r.json")["results"]] == [1, 0]


def test_all_unreadable_files_are_listed():
    copy_pig("cat/a.jpg", "dog/a.jpg")
    Path("data/cat/empty.jpg").touch()
    Path("data/dog/phone.jpg").write_bytes(b"\0\0\0\x18ftypheic" + bytes(64))
    with pytest.raises(InputError, match=r"2 files: .*empty.jpg.*phone.jpg is a HEIC"):
        load_data("data", shape=(8, 8, 3)).test.arrays()
