import hashlib
from pathlib import Path

import pytest
from helpers import ROOT

from pyimagesearch.cli.class_names import find_class
from pyimagesearch.datasets.class_lists import read_class_names
from pyimagesearch.errors import InputError
from pyimagesearch.utils import get_class_idx, imagenet_names


def test_the_labels_file_is_the_one_that_keras_downloads():
    content = (ROOT / "pyimagesearch" / "imagenet_class_index.json").read_bytes()
    assert hashlib.md5(content).hexdigest() == "c2c37ea517e94d9795004a39431a14cb"


def test_get_class_idx():
    assert [get_class_idx(x) for x in ("hog", "Lakeland_terrier", "dragon")] == [341, 189, None]


@pytest.mark.parametrize(
    "text", ["189", " 189 ", "lakeland terrier", "LAKELAND_Terrier", "index:189"]
)
def test_ways_to_type_a_class(text):
    assert find_class(text, imagenet_names()) == 189


@pytest.mark.parametrize(
    ("text", "candidates"),
    [("crane", "134.*517"), ("1000", "999"), ("-1", "999"), ("lakeland terier", "189")],
)
def test_unclear_classes_are_refused_with_candidates(text, candidates):
    with pytest.raises(InputError, match=candidates):
        find_class(text, imagenet_names())


def test_a_number_that_is_both_name_and_index():
    names = ["0", "1", "10", "2"]
    assert [find_class(text, names) for text in ("1", "10", "name:2", "index:2")] == [1, 2, 3, 2]
    with pytest.raises(InputError, match="index:2 or name:2"):
        find_class("2", names)


@pytest.mark.parametrize(
    "text", ["café\nsea lion", "\ufeffcafé \r\nsea lion\r\n\r\n", "cafe\u0301\rsea lion"]
)
def test_class_files_as_people_save_them(text):
    Path("names.txt").write_bytes(text.encode())
    assert read_class_names("names.txt") == ("café", "sea lion")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "latin-1"])
def test_other_encodings_are_refused(encoding):
    Path("names.txt").write_bytes("café\ndog".encode(encoding))
    with pytest.raises(InputError, match="UTF-8"):
        read_class_names("names.txt")


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        (".txt", "0 cat\n1 sea lion\n2 dog\n"),
        (".txt", "2: dog\n0: cat\n1: sea lion"),
        (".txt", "1. cat\n2. sea lion\n3. dog"),
        (".txt", "cat, sea lion, dog"),
        (".txt", "0\tcat\n1\tsea lion\n2\tdog"),
        (".csv", 'id,name\n2,dog\n0,cat\n1,"sea lion"\n,\n'),
        (".txt", "dog: 2\ncat: 0\nsea lion: 1"),
        (".txt", "names = ['cat', 'sea lion', 'dog']"),
        (".txt", "{0: 'cat', 1: 'sea lion', 2: 'dog'}"),
        (".txt", "- cat\n- sea lion\n- dog"),
        (".txt", '"cat",\n"sea lion",\n"dog"'),
        (".csv", ",0\n0,cat\n1,sea lion\n2,dog"),
        (".csv", "cat;0\nsea lion;1\ndog;2"),
        (".csv", "label\ncat\nsea lion\ndog"),
        (".json", '{"2": "dog", "0": "cat", "1": "sea lion"}'),
        (".json", '{"cat": 0, "dog": 2, "sea lion": 1}'),
    ],
)
def test_forms_of_a_class_list(suffix, text):
    Path("names" + suffix).write_text(text)
    assert read_class_names("names" + suffix) == ("cat", "sea lion", "dog")


@pytest.mark.parametrize(
    "names", [("5 euro", "10 euro"), ("1 euro", "2 euro"), ("hog, pig", "ox, bull")]
)
def test_numbers_and_commas_inside_names(names):
    Path("names.txt").write_text("\n".join(names))
    assert read_class_names("names.txt") == names


@pytest.mark.parametrize("text", ["0,cat\n2,dog", "cat,Katze\ndog,Hund", '{"cat": 0, "dog": 0}'])
def test_unclear_class_lists(text):
    Path("names.csv").write_text(text)
    with pytest.raises(InputError, match=r"gaps|unclear"):
        read_class_names("names.csv")


def test_our_own_list_and_dogs_first():
    assert read_class_names(ROOT / "pyimagesearch/imagenet_class_index.json") == imagenet_names()
    assert find_class("n02395406", imagenet_names()) == 341
    with pytest.raises(InputError, match=r"did you mean \d+ \(\w+_dog\)"):
        find_class("dog", imagenet_names())
