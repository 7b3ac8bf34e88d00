import os
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import keras
import numpy as np
import pytest
from helpers import ROOT, read_json, write_class_folders
from PIL import Image

from pyimagesearch import datagen
from pyimagesearch.evaluate import main as evaluate
from train_adversarial_defense import main

pytestmark = pytest.mark.usefixtures("short_waves")

TUTORIAL_LINES = [
    "compiling model...",
    "training network...",
    "normal testing images:",
    "generating adversarial examples with FGSM...",
    "adversarial testing images:",
    "re-compiling model...",
    "fine-tuning network on adversarial examples...",
    "normal testing images *after* fine-tuning:",
    "adversarial images *after* fine-tuning:",
]


@pytest.fixture
def data(mnist, digits):
    x, y = next(mnist.train.first(2000).chunks())
    np.savez("data.npz", x_train=x, y_train=y, x_test=digits[0][:50], y_test=digits[1][:50])
    return "--data", "data.npz"


@pytest.fixture
def small_data(mnist):
    """The same digits at 12x12, for tests that do not read how well a model does."""
    x, y = mnist.train.first(1050).arrays()
    x = x[:, 2:26, 2:26].reshape(-1, 12, 2, 12, 2, 1).mean((2, 4))
    np.savez("data.npz", x_train=x[50:], y_train=y[50:], x_test=x[:50], y_test=y[:50])
    return "--data", "data.npz"


def weights(path):
    return np.concatenate([w.ravel() for w in keras.saving.load_model(path).get_weights()])


def test_the_default_run(run, refused, data, request):
    status, out, _ = run(main, *data, "--epochs", 4)
    report = read_json("output/report.json")
    lines = [line.removeprefix("[INFO] ") for line in out.splitlines()]
    assert status == 0
    assert [line for line in lines if line in TUTORIAL_LINES] == TUTORIAL_LINES
    assert report["recommended"] == "pgd.keras"
    assert f"classes (images): 0 ({np.sum(np.load('data.npz')['y_train'] == 0)}), 1 (" in out
    assert report["table"]["pgd"]["all_attacks"] > 0.6 > report["table"]["finetune"]["fresh_pgd"]
    assert all(Image.open(f"output/{name}.png").width > 500 for name in ("training", "examples"))

    request.getfixturevalue("quick_table")
    before = weights("output/pgd.keras")
    assert "--resume" in refused(main, *data)
    assert "--eps" in refused(main, "--resume", "--eps", 0.2)
    assert run(main, "--resume", "--defense", "mixed")[0] == 0
    assert [*read_json("output/report.json")["table"]] == ["undefended", "finetune", "mixed", "pgd"]
    assert np.array_equal(before, weights("output/pgd.keras"))
    # Mixed batches start from a model that has seen every training image, so no epoch is chosen.
    mixed = read_json("output/report.json")["training"]["mixed"]
    assert (mixed["best_epoch"], "val_robust_accuracy" in mixed["epochs"][0]) == (4, False)


def test_a_seed_repeats_a_run_and_test_images_do_not_shape_it(run, small_data, quick_table):
    flags = ("--defense", "finetune", "mixed", "--epochs", 1, "--seed", 5, "--quiet")
    run(main, *small_data, *flags, "--output-dir", "first")
    arrays = dict(np.load("data.npz"))
    np.savez(
        "data.npz",
        **arrays | {"x_test": arrays["x_test"][:9, ::-1], "y_test": arrays["y_test"][:9]},
    )
    run(main, *small_data, *flags, "--output-dir", "second")
    for name in ("undefended", "finetune", "mixed"):
        assert np.array_equal(weights(f"first/{name}.keras"), weights(f"second/{name}.keras"))


def test_finetune_can_be_added_to_a_run_that_trained_the_first_model_briefly(
    run, small_data, quick_table
):
    run(main, *small_data, "--defense", "pgd", "--limit", 64, "--quiet")
    undefended = weights("output/undefended.keras")
    assert run(main, "--resume", "--defense", "finetune", "--quiet")[0] < 2
    assert [*read_json("output/report.json")["table"]][:2] == ["undefended", "finetune"]
    assert np.array_equal(undefended, weights("output/undefended.keras"))


def test_the_published_protocol_says_that_it_leaks(run, small_data, quick_table):
    out = run(
        main, *small_data, "--defense", "finetune", "--epochs", 1, "--finetune-split", "test"
    )[1]
    assert "fine-tunes on the test images" in out


def test_training_inside_the_data_folder_and_evaluating_on_it_afterwards(
    run, monkeypatch, quick_table
):
    labels = np.arange(61) % 3
    images = 0.3 * np.random.random((61, 10, 12, 3)) + 0.7 * np.eye(3)[labels, None, None]
    write_class_folders(".", images[:60], labels[:60], ["red", "green", "blue"])
    status, out, _ = run(main, "--data", ".", "--defense", "pgd", "--eps", "8/255", "--epochs", 15)
    assert (status, "the network photo" in out, "collapsed" in out) == (0, True, False)
    assert f"--classes {Path('output/classes.txt')}" in out
    assert run(main, "--resume")[0] == 0
    assert Path("output/classes.txt").read_text().split() == ["blue", "green", "red"]

    # One more image, another name for the model, and another machine's empty ledger.
    Image.fromarray(np.uint8(images[60] * 255)).save("red/-1.png")
    shutil.copy("output/pgd.keras", "best.keras")
    monkeypatch.setenv("KERAS_HOME", ".elsewhere")
    run(evaluate, "--model", "best.keras", "--data", ".", "--eps", "8/255", "--json", "r.json")
    report = read_json("r.json")
    assert (report["images"], report["seen_in_training"], report["clean_accuracy"]) == (13, 48, 1)


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_resume_after_a_kill_but_not_before(run, refused, small_data, quick_table):
    script = [
        sys.executable,
        ROOT / "train_adversarial_defense.py",
        *small_data,
        "--defense",
        "pgd",
    ]
    with subprocess.Popen([*script, "--epochs", "8", "--quiet"]) as child:
        while not Path("output/checkpoints/pgd.npz").exists():
            assert child.poll() is None
            time.sleep(0.02)
        child.send_signal(signal.SIGSTOP)
        assert "another run is using" in refused(main, "--resume")
        child.send_signal(signal.SIGKILL)
    undefended = weights("output/undefended.keras")

    status, out, _ = run(main, "--resume")
    assert (status, "Epoch 1/8" in out, "Epoch 8/8" in out) == (0, False, True)
    assert len(read_json("output/report.json")["training"]["pgd"]["epochs"]) == 8
    assert np.array_equal(undefended, weights("output/undefended.keras"))


def test_a_run_of_format_1_opens_and_resumes(run, refused, quick_table):
    """Release 0.1.0 made it from 130 shrunken digits, and was stopped after 10 of 30 epochs."""
    shutil.unpack_archive(Path(__file__).with_name("format1_run.tar.xz"), filter="data")
    undefended = weights("run/undefended.keras")
    shutil.copy("run/undefended.keras", "run/best.keras")
    flags = ("--data", "digits.npz", "--attacks", "fgsm", "--json", "r.json")
    assert run(evaluate, "--model", "run/best.keras", *flags)[0] == 0
    assert (read_json("r.json")["images"], read_json("r.json")["clean_accuracy"]) == (26, 25 / 26)

    shutil.move("digits.npz", "first.npz")
    np.savez("digits.npz", **{key: array[1:] for key, array in np.load("first.npz").items()})
    assert "has changed since" in refused(evaluate, "--model", "run/best.keras", *flags)
    shutil.move("first.npz", "digits.npz")

    np.savez("other.npz", **{key: array[1:] for key, array in np.load("digits.npz").items()})
    assert "other data" in refused(main, "--resume", "--output-dir", "run", "--data", "other.npz")
    status, out, _ = run(main, "--resume", "--output-dir", "run")
    assert (status, "Epoch 10/30" in out, "Epoch 11/30" in out) == (0, False, True)
    assert len(read_json("run/report.json")["training"]["pgd"]["epochs"]) == 30
    assert np.array_equal(undefended, weights("run/undefended.keras"))

    shutil.copy("run/pgd.keras", "elsewhere.keras")
    run(evaluate, "--model", "elsewhere.keras", *flags)
    assert read_json("r.json")["images"] == 26


def test_a_class_that_a_defense_gave_up_is_named(run, quick_table):
    """A few images of "twin" look just like the many of "dark", so no network will name it."""
    kinds = np.repeat([0, 1, 2], [600, 600, 60])
    noise = np.random.default_rng(0).random((len(kinds), 4, 4, 1)) / 20
    x = np.float32([0.1, 0.9, 0.1])[kinds, None, None, None] + noise
    np.savez("data.npz", x=x, y=kinds)
    Path("names.txt").write_text("dark\nbright\ntwin\n")
    flags = ("--data", "data.npz", "--classes", "names.txt", "--defense", "pgd", "--epochs", 4)
    assert "note: pgd never answers twin\n" in run(main, *flags, "--quiet")[1]


def test_a_model_that_only_guesses_is_never_recommended(run, refused):
    labels = (np.arange(3000) % 10 == 0).astype(int)  # too many to learn by heart
    np.savez("data.npz", x=0.5 + 0.1 * np.random.random((3000, 4, 4, 1)), y=labels)
    status, out, _ = run(main, "--data", "data.npz", "--defense", "pgd", "--epochs", 8, "--quiet")
    report = read_json("output/report.json")
    assert (status, report["recommended"]) == (1, None)
    assert report["table"]["pgd"]["all_attacks"] > 0.5
    assert "do not use pgd: it is no better than guessing" in out
    assert "guessing" in refused(evaluate, "--model", "output/pgd.keras", "--data", "data.npz")


@pytest.mark.parametrize("name", ["classes.txt", "examples.png", "report.json", "pgd.keras"])
def test_the_users_files_in_the_output_folder_are_safe(refused, digits, name):
    write_class_folders("photos", *digits, "0123456789")
    Path(name).write_text("precious")
    assert name in refused(main, "--data", "photos", "--output-dir", ".")
    assert Path(name).read_text() == "precious"


@pytest.mark.parametrize("content", ["[]", "", '{"format": 1}', '{"format": "x"}', "null"])
def test_damaged_settings_are_refused(refused, content):
    Path("output/checkpoints").mkdir(parents=True)
    Path("output/checkpoints/settings.json").write_text(content)
    assert "settings.json is damaged" in refused(main, "--resume")


def test_an_empty_class_and_huge_images_are_refused(refused, digits):
    write_class_folders("photos", *digits, "0123456789")
    assert "to 256" in refused(main, "--data", "photos", "--image-size", 512)
    Path("photos/ten").mkdir()
    assert "'ten' has no images" in refused(main, "--data", "photos")
    np.savez("large.npz", x=np.random.random((30, 300, 300)), y=np.arange(30) % 2)
    assert "shrink" in refused(main, "--data", "large.npz")
    assert not Path("output").exists()


def test_the_tutorials_functions_are_the_ones_that_run(run, small_data, monkeypatch, quick_table):
    calls = Counter()

    def counted(function):
        return lambda *given, **more: calls.update([function.__name__]) or function(*given, **more)

    for name in ("generate_adversarial_batch", "generate_mixed_adverserial_batch"):
        monkeypatch.setattr(datagen, name, counted(getattr(datagen, name)))
    flags = ("--defense", "finetune", "mixed", "--epochs", 1, "--limit", 200, "--quiet")
    run(main, *small_data, *flags, "--learning-rate", 0.002)
    report = read_json("output/report.json")
    assert calls["generate_adversarial_batch"] == 2
    assert calls["generate_mixed_adverserial_batch"] >= 2
    assert (report["test_images"], report["settings"]["learning_rate"]) == (40, 0.002)


def test_a_high_effort_gets_a_larger_network_and_is_kept_on_resuming(
    run, refused, data, quick_table
):
    flags = (*data, "--effort", "high", "--epochs", 1, "--limit", 100, "--quiet")
    assert "drop --effort" in refused(main, *flags, "--defense", "finetune")
    run(main, *flags, "--defense", "pgd")
    assert keras.saving.load_model("output/pgd.keras").name.startswith("deep_cnn")
    assert "--effort" in refused(main, "--resume", "--effort", "normal")


def test_ibp_and_the_large_network_through_the_command(run, mnist):
    images, labels = mnist.train.first(1500).arrays()
    np.savez("data.npz", x=images[:, 2:26, 2:26].reshape(-1, 8, 3, 8, 3).mean((2, 4)), y=labels)
    status, out, _ = run(
        main, "--data", "data.npz", "--defense", "ibp", "--eps", 0.05, "--epochs", 25
    )
    report, model = read_json("output/report.json"), keras.saving.load_model("output/ibp.keras")
    assert (status, report["recommended"], "proved" in out) == (0, "ibp.keras", True)
    assert report["table"]["ibp"]["proved"] > 0.4 > report["table"]["undefended"]["proved"]
    # Three convolutions, a dense layer of 256 and the head, and 4 numbers for each BatchNorm unit
    kernels = 16 * 32 + 16 * 32 * 64 + 9 * 64 * 64 + 2 * 2 * 64 * 256 + 257 * 10
    assert model.count_params() == kernels + 4 * (32 + 64 + 64 + 256)
