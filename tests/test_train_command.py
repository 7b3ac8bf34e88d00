import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import keras
import numpy as np
import pytest
from helpers import ROOT, read_json, write_class_folders
from PIL import Image

from pyimagesearch.evaluate import main as evaluate
from train_adversarial_defense import main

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


def weights(path):
    return np.concatenate([w.ravel() for w in keras.saving.load_model(path).get_weights()])


def test_the_default_run(run, refused, data):
    status, out, _ = run(main, *data, "--epochs", 4)
    report = read_json("output/report.json")
    lines = [line.removeprefix("[INFO] ") for line in out.splitlines()]
    assert status == 0
    assert [line for line in lines if line in TUTORIAL_LINES] == TUTORIAL_LINES
    assert report["recommended"] == "pgd.keras"
    assert report["table"]["pgd"]["all_attacks"] > 0.6 > report["table"]["finetune"]["fresh_pgd"]
    assert all(Image.open(f"output/{name}.png").width > 500 for name in ("training", "examples"))

    before = weights("output/pgd.keras")
    assert "--resume" in refused(main, *data)
    assert "--eps" in refused(main, "--resume", "--eps", 0.2)
    assert run(main, "--resume", "--defense", "mixed")[0] == 0
    assert [*read_json("output/report.json")["table"]] == ["undefended", "finetune", "mixed", "pgd"]
    assert np.array_equal(before, weights("output/pgd.keras"))


def test_a_seed_repeats_a_run_and_test_images_do_not_shape_it(run, data):
    flags = ("--defense", "finetune", "mixed", "--epochs", 1, "--seed", 5, "--quiet")
    run(main, *data, *flags, "--output-dir", "first")
    arrays = dict(np.load("data.npz"))
    np.savez(
        "data.npz",
        **arrays | {"x_test": arrays["x_test"][:9, ::-1], "y_test": arrays["y_test"][:9]},
    )
    run(main, *data, *flags, "--output-dir", "second")
    for name in ("undefended", "finetune", "mixed"):
        assert np.array_equal(weights(f"first/{name}.keras"), weights(f"second/{name}.keras"))


def test_the_published_protocol_says_that_it_leaks(run, data):
    out = run(main, *data, "--defense", "finetune", "--epochs", 1, "--finetune-split", "test")[1]
    assert "fine-tunes on the test images" in out


def test_colour_folders_and_evaluating_on_them_afterwards(run):
    labels = np.arange(60) % 3
    images = 0.3 * np.random.random((60, 10, 12, 3)) + 0.7 * np.eye(3)[labels, None, None]
    write_class_folders("photos", images, labels, ["red", "green", "blue"])
    assert (
        run(main, "--data", "photos", "--defense", "pgd", "--eps", "8/255", "--epochs", 15)[0] == 0
    )
    assert Path("output/classes.txt").read_text().split() == ["blue", "green", "red"]
    run(
        evaluate,
        "--model",
        "output/pgd.keras",
        "--data",
        "photos",
        "--eps",
        "8/255",
        "--json",
        "r.json",
    )
    assert (read_json("r.json")["images"], read_json("r.json")["clean_accuracy"]) == (12, 1)


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_resume_after_a_kill(run, data):
    script = [sys.executable, ROOT / "train_adversarial_defense.py", *data, "--defense", "pgd"]
    with subprocess.Popen([*script, "--epochs", "8", "--quiet"]) as child:
        while not Path("output/checkpoints/pgd.npz").exists():
            assert child.poll() is None
            time.sleep(0.02)
        child.send_signal(signal.SIGKILL)
    undefended = weights("output/undefended.keras")

    status, out, _ = run(main, "--resume")
    assert (status, "Epoch 1/8" in out, "Epoch 8/8" in out) == (0, False, True)
    assert len(read_json("output/report.json")["training"]["pgd"]["epochs"]) == 8
    assert np.array_equal(undefended, weights("output/undefended.keras"))
