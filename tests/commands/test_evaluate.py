import keras
import numpy as np
import pytest
from helpers import read_json, write_class_folders
from PIL import Image

from pyimagesearch.evaluate import main
from pyimagesearch.robustness.report import Result
from pyimagesearch.zoo.files import save_model

pytestmark = pytest.mark.usefixtures("short_waves")


def test_curve_examples_and_figure(run, digit_file, digits):
    flags = ("--json", "r.json", "--save-adversarial", "a.npz", "--figure", "f.png")
    status, out, _ = run(
        main, "--model", digit_file, "--limit", 60, "--eps", 0, "8/255", 0.08, *flags
    )
    report = read_json("r.json")
    curve = [result["robust_accuracy"] for result in report["results"]]
    assert (status, report["images"], report["warnings"]) == (0, 60, [])
    assert report["clean_accuracy"] == curve[0] > curve[1] > curve[2]
    assert "after square" in out
    assert [r["accuracy_carried_over"] for r in report["results"]] == [None, None, curve[1]]
    assert out.count("after smaller eps") == 1
    assert "0.03137 (8/255)" in out
    assert Image.open("f.png").width > 500

    clean, labels, saved = digits[0][:60], digits[1][:60], np.load("a.npz")["images"]
    right = keras.saving.load_model(digit_file)(saved).numpy().argmax(axis=1) == labels
    assert right.mean() == curve[2]
    assert np.array_equal(saved[right], clean[right])
    assert np.abs(saved - clean).max() <= 0.08 + 1e-6


def test_a_model_for_other_images_asks_for_its_data(refused, colour_file):
    assert "with --data" in refused(main, "--model", colour_file)


def test_eps_zero_changes_nothing(run, digit_file, digits):
    run(main, "--model", digit_file, "--limit", 200, "--eps", 0, "--save-adversarial", "a.npz")
    assert np.array_equal(np.load("a.npz")["images"], digits[0])


def test_examples_from_another_model_are_weaker(run, digit_file, mnist):
    other = keras.Sequential(
        [keras.Input((28, 28, 1)), keras.layers.Flatten(), keras.layers.Dense(10, "softmax")]
    )
    other.compile("adam", "sparse_categorical_crossentropy")
    other.fit(*next(mnist.train.chunks()), epochs=2, verbose=0)
    save_model(other, "other.keras")
    common = ("--model", digit_file, "--limit", 200, "--attacks", "fgsm", "pgd")
    run(main, *common, "--json", "direct.json")
    run(main, *common, "--json", "transfer.json", "--source-model", "other.keras")
    direct, transfer = read_json("direct.json"), read_json("transfer.json")
    figures = [report["results"][0]["robust_accuracy"] for report in (direct, transfer)]
    assert figures[0] < figures[1] < transfer["clean_accuracy"] - 0.05
    assert "another model" in transfer["warnings"][0]


def test_a_wrong_class_order_stops_it_and_classes_mends_it(
    run, refused, digit_file, digits, tmp_path
):
    names = ["0", "1", "2", "3", "4", "5", "6", "7", "10", "11"]
    write_class_folders("data", *digits, names)
    common = ("--model", digit_file, "--data", "data", "--attacks", "fgsm", "--json", "r.json")
    assert "--classes" in refused(main, *common)
    assert not (tmp_path / "r.json").exists()

    (tmp_path / "names.txt").write_text("\n".join(names))
    assert "8=10 (10), 9=11 (21)" in run(main, *common, "--classes", "names.txt")[1]
    assert read_json("r.json")["clean_accuracy"] > 0.9


def test_chance_accuracy_stops_it(refused, digit_file, digits):
    np.savez("shuffled.npz", x=digits[0], y=np.random.permutation(digits[1]))
    assert "guessing" in refused(main, "--model", digit_file, "--data", "shuffled.npz")


def test_images_of_another_size_are_refused(refused, digit_file, digits):
    np.savez("cropped.npz", x=digits[0][:, :20], y=digits[1])
    assert "(28, 28, 1)" in refused(main, "--model", digit_file, "--data", "cropped.npz")


@pytest.mark.parametrize(
    ("flags", "hint"),
    [
        (("--eps", 8), "8/255"),
        (("--eps", "nan"), "zero or more"),
        (("--norm", "l2"), "--eps"),
        (("--data", "nowhere"), "nowhere"),
    ],
)
def test_bad_arguments(refused, digit_file, flags, hint):
    assert hint in refused(main, "--model", digit_file, *flags)


def test_the_interval_is_wilsons():
    # Newcombe (1998), "Two-sided confidence intervals for the single proportion": 81 of 263
    assert Result(0.1, {}, np.arange(263) < 81, None).interval == pytest.approx(
        (0.2553, 0.3662), abs=1e-4
    )


@pytest.mark.parametrize("keys", [("x_train", "y_train", "x_test"), ("x_train", "y_train")])
def test_training_arrays_never_stand_in_for_test_arrays(refused, digit_model, digits, keys):
    keras.models.clone_model(digit_model).save("mine.keras")
    np.savez("data.npz", **{key: digits[key.startswith("y")] for key in keys})
    error = refused(main, "--model", "mine.keras", "--input-range", 0, 1, "--data", "data.npz")
    assert ("no labels for x_test" if "x_test" in keys else "are training images") in error
