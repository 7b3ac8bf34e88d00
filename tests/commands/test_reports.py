"""What the evaluation says of each image and class, in its files, and against a baseline."""

import csv
import hashlib
import shutil
from html.parser import HTMLParser
from pathlib import Path

import keras
import numpy as np
import pytest
from helpers import linear_model, linear_problem, read_json, write_class_folders
from matplotlib.figure import Figure

from pyimagesearch.classifier import Classifier
from pyimagesearch.cli import figures
from pyimagesearch.evaluate import main
from pyimagesearch.robustness import evaluate
from pyimagesearch.robustness.baseline import Comparison
from pyimagesearch.robustness.gallery import Example, weakest

pytestmark = pytest.mark.usefixtures("short_waves")

NAMES = ["=1+1", "@émile, $x$", '<img src=x onerror="alert(1)">']
FLAGS = ("--model", "m.keras", "--input-range", 0, 1, "--data", "data", "--classes", "names.txt")
QUICK = ("--attacks", "fgsm")  # which is exact on two linear classes


@pytest.fixture
def folders():
    classifier, images, labels, _ = linear_problem(3, "linf")
    labels[:5] = (labels[:5] + 1) % 3
    classifier.model.save("m.keras")
    write_class_folders("data", images, labels, NAMES)
    Path("names.txt").write_text("\n".join(NAMES), "utf-8")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.text, self.addresses = "", []
        self.feed(Path(path).read_text("utf-8"))

    def handle_data(self, data):
        self.text += data

    def handle_starttag(self, tag, attrs):
        self.addresses += [value for name, value in attrs if name in ("src", "href")]


def test_every_file_tells_the_same_story(run, folders):
    files = ("--json", "r.json", "--csv", "r.csv", "--report", "r.html", "--figure", "f.png")
    status, out, _ = run(main, *FLAGS, "--smallest", *files, "--save-adversarial", "a.npz")
    report, page = read_json("r.json"), Page("r.html")
    rows = [*csv.DictReader(Path("r.csv").read_text("utf-8-sig").splitlines())]
    answers = keras.saving.load_model("m.keras")(np.load("a.npz")["images"]).numpy().argmax(axis=1)

    cells = ["'" + NAMES[0], "'" + NAMES[1], NAMES[2]]
    assert (status, report["results"]) == (0, [])
    assert [float(row["distance"]) for row in rows] == report["distances"]
    assert report["median_distance"] == np.median(report["distances"])
    for row, answer in zip(rows, answers, strict=True):
        assert Path(row["file"]).is_file()
        assert row["label"] == cells[NAMES.index(Path(row["file"]).parent.name)] != cells[answer]
        was_right = row["prediction"] == row["label"]
        assert (row["became"], row["attack"]) == (
            (cells[answer], "min-norm") if was_right else ("", "")
        )
        assert (float(row["distance"]) > 0) == was_right

    medians = [entry["median_distance"] for entry in report["per_class"]]
    assert medians == sorted(medians)
    assert (
        out.split("weakest classes:")[1]
        .splitlines()[2]
        .strip()
        .startswith(report["per_class"][0]["name"])
    )
    assert all(name in page.text for name in NAMES)
    assert len(page.addresses) == 1 + 8 * 3
    assert all(address.startswith("data:image/") for address in page.addresses)
    assert hashlib.sha256(Path("m.keras").read_bytes()).hexdigest() in page.text
    assert report["run"]["data"]["sha256"] in page.text


def test_each_image_at_several_eps():
    classifier, images, labels, truth = linear_problem(2, "linf")
    labels[:10] = 1 - labels[:10]
    report = evaluate(classifier, (images, labels), [0.02, 0.01], attacks=["fgsm", "pgd"])
    first = np.select([truth < 0.01, truth < 0.02], [0.01, 0.02], np.nan)[10:]
    found = np.array([image.distance for image in report.per_image], float)
    assert found == pytest.approx(np.append([0] * 10, first), nan_ok=True, abs=1e-6)
    assert [x.attack for x in report.per_image[10:]] == ["fgsm" if d > 0 else None for d in first]
    assert report.results[0].attack_success == pytest.approx(np.mean(truth[10:] < 0.02))
    for result in report.per_class:
        robust = (truth > 0.01) & (np.arange(100) >= 10)
        assert result.robust_accuracy == pytest.approx(robust[labels == result.label].mean())
        assert result.becomes == 1 - result.label


def test_the_gallery_takes_classes_in_turn():
    image = np.zeros((1, 1, 1))
    examples = [Example((row, 0), row, int(row >= 20), image, image) for row in range(22)]
    assert [example.position for example in weakest(examples)] == [0, 20, 1, 21, 2, 3, 4, 5]


@pytest.mark.parametrize(("norm", "in_levels"), [("linf", True), ("l2", False)])
def test_one_eps_is_a_point_and_l2_has_no_levels(run, norm, in_levels):
    images = np.repeat([0.2, 0.8], 20).reshape(-1, 1, 1, 1) * np.ones((2, 2, 3))
    model = linear_model(np.array([[0.0, 1]] * 12), np.array([6.0, 0]), (2, 2, 3))
    data = {"images": images, "labels": np.repeat([0, 1], 20)}
    report = evaluate(
        Classifier(model, (0, 1)), [*data.values()], 8 / 255, norm=norm, attacks=["fgsm"]
    )
    figures._plot_curve(axes := Figure().subplots(), report)
    assert all(len(line.get_xdata()) == 1 for line in axes.lines)
    assert any("/255" in label.get_text() for label in axes.get_xticklabels()) == in_levels

    model.save("m.keras")
    np.savez("d.npz", **data)
    flags = ("--model", "m.keras", "--input-range", 0, 1, "--data", "d.npz", "--norm", norm)
    _, out, _ = run(main, *flags, "--eps", "8/255", *QUICK, "--report", "r.html")
    assert ("/255" in out) == ("/255" in Page("r.html").text) == in_levels


def test_a_baseline_and_a_threshold(run, refused, folders):
    flags = (*FLAGS, *QUICK, "--eps", 0.002)
    run(main, *flags, "--json", "old.json")
    robust = read_json("old.json")["results"][0]["robust_accuracy"]
    shutil.move("data", "moved")
    flags = (
        *["moved" if x == "data" else x for x in flags],
        "--baseline",
        "old.json",
        "--json",
        "new.json",
    )
    status, out, _ = run(main, *flags, "--fail-under", f"{robust:.0%}")
    assert (status, out.count("within noise (0 images better, 0 worse")) == (0, 2)

    model = keras.saving.load_model("m.keras")
    kernel, bias = model.get_weights()
    model.set_weights([kernel, bias + np.array([0.15, 0, 0])])
    model.save("m.keras")
    status, out, error = run(main, *flags, "--fail-under", robust)
    old, new = (
        np.ravel([x["robust"] for x in read_json(f)["per_image"]]) for f in ("old.json", "new.json")
    )
    change = read_json("new.json")["baseline"][1]
    assert (status, change["better"], change["worse"]) == (1, sum(new > old), sum(new < old))
    assert "worse, beyond noise" in out
    assert "below the" in error

    assert "--eps 0.002" in refused(main, *flags, "--eps", 0.02)
    assert "--norm linf" in refused(main, *flags, "--norm", "l2")
    assert "also an input" in refused(main, *flags, "--json", "old.json")
    assert "is no baseline" in refused(main, *flags, "--baseline", "names.txt")
    for file in Path("moved").rglob("*.png"):
        file.write_bytes(file.read_bytes() + b"\0")
    assert "only 0 of these 100 images" in refused(main, *flags)


def test_distances_serve_as_a_baseline_for_any_eps():
    classifier, images, labels, _ = linear_problem(2, "linf")
    earlier = evaluate(classifier, (images, labels), smallest=True)
    now = evaluate(
        classifier, (images[:30:-1], labels[:30:-1]), 0.013, attacks=["fgsm"], baseline=earlier
    )
    _, change = now.comparisons
    assert (change.images, change.better, change.worse) == (69, 0, 0)
    assert 0 < change.before == change.after < 1
    assert "on the 69 that both have" in now.warnings[-2]


@pytest.mark.parametrize(("better", "worse", "p"), [(6, 16, 0.05248), (0, 6, 0.03125), (0, 0, 1)])
def test_the_sign_test_is_the_binomial(better, worse, p):
    change = Comparison("clean_accuracy", None, 100, 0, 0, better, worse)
    assert change.p_value == pytest.approx(p, abs=1e-5)
    assert change.verdict == ("worse" if p < 0.05 else "within noise")


@pytest.mark.parametrize(
    ("flags", "hint"),
    [
        (("--smallest", "--fail-under", 0.5), "add --eps"),
        (("--fail-under", "120%"), "90%"),
        (("--smallest", "--attacks", "pgd"), "leave out --attacks"),
        (("--smallest", "--source-model", "resnet18"), "leave out --source-model"),
        (("--report", "r.txt"), ".html"),
    ],
)
def test_flags_that_do_not_go_together(refused, flags, hint):
    assert hint in refused(main, "--model", "resnet18", *flags)
