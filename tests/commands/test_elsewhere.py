"""Files that have to work somewhere else: cropped, resized, on several models, on unseen ones."""

import io
import threading
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import pixels_of, read_json
from hypothesis import given
from hypothesis import strategies as st
from keras import layers
from PIL import Image

from generate_targeted_adversary import main as attack
from predict_normal import main as predict
from pyimagesearch.adversary import Settings
from pyimagesearch.attacks import pgd
from pyimagesearch.attacks.stopping import Best
from pyimagesearch.attacks.transfer import Distorted, transfer
from pyimagesearch.attacks.views import Views
from pyimagesearch.budget import Budget
from pyimagesearch.classifier import Classifier
from pyimagesearch.images import fit
from pyimagesearch.photo import attack_photos
from pyimagesearch.photo.views import View, canvas_for
from pyimagesearch.zoo import load_classifier


def linear(shape, seed=0, classes=3):
    """Says 0, unless a change in detail persuades it."""
    model = keras.Sequential([keras.Input(shape), layers.Flatten(), layers.Dense(classes)])
    kernel = np.random.default_rng(seed).normal(size=(np.prod(shape), classes))
    model.set_weights(
        [(kernel - kernel.mean(axis=0)) * 60 / len(kernel) ** 0.5 / 3, 5 * np.eye(classes)[0]]
    )
    return model


@pytest.fixture
def greys():
    Path("in").mkdir()
    for name, level in {"a": 90, "b": 120, "c": 150}.items():
        Image.new("RGB", (40, 30), (level,) * 3).save(f"in/{name}.png")


def test_a_sturdy_file_keeps_its_class_where_a_plain_one_does_not(pig, shared_resnets):
    model = load_classifier("resnet18")

    def answers(settings):
        (result,) = attack_photos(model, [pig], 189, settings)
        image = Image.open(io.BytesIO(result.file))
        image.save(stream := io.BytesIO(), "JPEG", quality=75)
        handled = [
            image.resize((256, 256), Image.BILINEAR).crop((16, 16, 240, 240)),
            Image.open(stream).crop((30, 5, 220, 190)),
            image.resize((150, 150), Image.BICUBIC),
        ]
        views = np.stack([x.resize((224, 224), Image.BILINEAR) for x in handled])
        return result, model.predict(views / 255) == 189

    result, kept = answers(Settings(sturdy=True, steps=80))
    assert (kept.all(), result.held >= 0.9, result.largest_change) == (True, True, 8)
    assert not answers(Settings(eps=8 / 255))[1].all()


def test_a_file_that_is_not_sturdy_is_a_miss(run, greys):
    linear((30, 40, 3)).save("m.keras")
    flags = ("-t", 1, "--model", "m.keras", "--input-range", 0, 1, "--json", "r.json")
    status, out, _ = run(attack, "-i", "in/a.png", "-o", "o.png", "--sturdy", "--steps", 0, *flags)
    assert (status, "held in 0% of fresh" in out, read_json("r.json")[0]["held"]) == (1, True, 0)


def test_keep_size_holds_under_keras_and_tensorflow(pig):
    model = Classifier(linear((24, 32, 3)), (0, 1))
    (result,) = attack_photos(model, [pig], 1, Settings(eps=12 / 255, keep_size=True))
    result.save("out.png")
    views = [np.array(keras.utils.load_img("out.png", target_size=(24, 32)))]
    views += [tf.image.resize(result.image, (24, 32), how) for how in ("bilinear", "nearest")]
    assert model.probabilities(np.float32(views) / 255)[:, 1].min() >= 0.99


def test_models_of_other_sizes_and_colours_at_once(run, greys):
    linear((15, 20, 1), seed=1).save("small.keras")
    linear((30, 40, 3)).save("large.keras")
    models = ("--model", "small.keras", "large.keras", "--input-range", 0, 1)
    flags = ("-t", 2, "--eps", "12/255", "--json", "r.json")
    status, out, _ = run(attack, "-i", "in/b.png", "-o", "o.png", *flags, *models)
    assert (status, pixels_of("o.png").shape) == (0, (30, 40, 3))
    assert "small.keras, as saved: 2" in out
    run(predict, "-i", "o.png", "--json", "p.json", *models)
    said, seen = (read_json(name)[0]["models"] for name in ("r.json", "p.json"))
    for name in ("small.keras", "large.keras"):
        assert (said[name]["before"]["index"], seen[name][0]["index"]) == (0, 2)
        assert said[name]["confidence"] == pytest.approx(seen[name][0]["confidence"])


def test_each_model_has_to_leave_its_own_answer():
    first, second = linear((30, 40, 3)), linear((60, 80, 1), seed=1)
    second.layers[-1].bias.assign([0, 5, 0])
    models = [Classifier(model, (0, 1)) for model in (first, second)]
    (result,) = attack_photos(models, [np.full((9, 9, 3), 99, np.uint8)], None, Settings(eps=0.05))
    assert (result.success, result.image.shape) == (True, (60, 80, 3))
    for model, own in zip(models, (0, 1), strict=True):
        assert model.predict(fit(result.image, model.photo_shape)[None] / 255) != own


def test_a_small_models_answer_is_for_the_photo_and_not_the_large_ones_copy(pig):
    models = [Classifier(linear(shape), (0, 1)) for shape in ((30, 40, 3), (23, 17, 3))]
    (result,) = attack_photos(models, [pig], None, Settings(steps=0))
    for model, outcome in zip(models, result.models.values(), strict=True):
        (scores,) = model.probabilities(fit(pig, model.photo_shape)[None] / 255)
        assert outcome.goal.before == pytest.approx((scores.argmax(), scores.max()))


def test_models_with_other_classes_can_predict_but_not_be_attacked(run, refused, greys):
    for classes in (3, 4):
        linear((30, 40, 3), classes=classes).save(f"{classes}.keras")
    common = ("-i", "in/a.png", "--model", "3.keras", "4.keras", "--input-range", 0, 1)
    assert run(predict, *common)[0] == 0
    assert "4.keras has 4" in refused(attack, *common, "-o", "o.png", "-t", 1)


def test_transfer_says_what_it_has_not_shown(run, refused, digit_file, digits):
    Image.fromarray(np.uint8(digits[0][0, ..., 0] * 255)).save("seven.png")
    flags = ("-i", "seven.png", "-o", "o.png", "--untargeted", "--transfer", "--model", digit_file)
    status, out, _ = run(attack, *flags, "--eps", 0.3, "--steps", 30, "--json", "r.json")
    assert (status, "not shown" in out, len(read_json("r.json")[0]["losses"])) == (0, True, 31)
    assert "--smallest" in refused(attack, *flags, "--smallest")
    assert "does not spend" in refused(attack, *flags, "--eps", 0.4, "--resume")


def test_examples_carry_over_to_another_network_better_than_pgds(resnet, pig):
    source, x = load_classifier("resnet18"), fit(pig, (224, 224, 3))[None] / np.float32(255)
    plain = pgd(source, x, [341], 16 / 255, steps=10, stop_early=False).images
    ours = transfer(source, x, [341], 16 / 255).images
    logits = resnet.logits(np.concatenate([plain, ours]))
    behind = logits.max(axis=1) - logits[:, 341]
    assert behind[1] > behind[0] + 1


@pytest.mark.parametrize(("eps", "norm"), [(0.001, "linf"), (0.1, "linf"), (1.5, "l2")])
def test_transfer_spends_its_budget_and_no_more(digit_classifier, digits, eps, norm):
    images, labels = digits[0][:4], digits[1][:4]
    found = transfer(digit_classifier, images, labels, eps, norm=norm).images
    assert Budget(eps, norm).allows(images, found).all()
    assert (Budget(eps, norm).distance(images, found) > 0.9 * eps).all()


@given(st.integers(1, 12), st.integers(1, 12), st.sampled_from([1, 3]))
def test_the_way_back_from_a_distortion_is_its_gradient(height, width, channels):
    delta, weights = np.random.default_rng(0).integers(-9, 9, (2, 2, height, width, channels))

    def render(delta):
        views = Distorted(Views(np.full(delta.shape, 99)), 0.1, np.random.default_rng(height))
        return views.render(None, np.float32(delta), np.arange(2))

    (moved, pull_back), (still, _) = render(delta), render(0 * delta)
    expected = np.sum((moved - still) * weights)
    assert np.sum(pull_back(np.float32(weights)) * delta) == pytest.approx(expected, abs=0.1)


def test_a_cropped_views_gradient_lands_on_the_crop():
    model = Classifier(linear((30, 40, 3)), (0, 1))
    canvas = canvas_for(np.zeros((60, 80, 3), np.uint8), [model], Settings(keep_size=True))
    view = View(canvas.base).cropped(np.s_[10:60, 0:60]).cropped(np.s_[0:30, 20:60])
    gradient = canvas.pull_back(np.ones((1, 30, 40, 3), np.float32), [view], blurred=False)
    expected = np.zeros((30, 40, 3))
    expected[5:20, 10:30] = 4
    np.testing.assert_allclose(gradient, expected, atol=1e-4)


def test_an_attack_that_has_stalled_stops():
    grey, model = np.full((30, 40, 3), 99, np.uint8), linear((30, 40, 3))
    model.layers[-1].bias.assign([99, 0, 0])
    (result,) = attack_photos(Classifier(model, (0, 1)), [grey], 1)
    assert (result.success, len(result.losses) < 30) == (False, True)


@pytest.mark.parametrize(("pace", "arrives"), [(0.1, True), (0.02, False)])
def test_a_steady_climb_to_the_confidence_goes_on_and_a_crawl_does_not(pace, arrives):
    delta, rows = np.zeros((1, 1)), np.arange(1)
    stop, has_class = Best(delta, 0.99, 500, may_stall=True), np.ones((1, 1))
    odds = -2 + pace * np.arange(500)
    last = next(x for x in odds if stop.update(delta, rows, has_class, np.full((1, 1), x)).all())
    assert (last > np.log(99)) == arrives


def test_photos_side_by_side_give_what_each_gives_alone(pig):
    model, threads = Classifier(linear((130, 130, 3)), (0, 1)), threading.active_count()
    photos, targets = [pig[10 * n :] for n in range(9)], [1, 2, 2] * 3
    together = attack_photos(model, photos, targets)
    alone = [attack_photos(model, [x], t)[0] for x, t in zip(photos, targets, strict=True)]
    assert [x.file for x in together] == [x.file for x in alone]
    assert threading.active_count() <= threads


@pytest.mark.parametrize("kind", ["png", "jpg"])
def test_a_folder_goes_on_and_keeps_only_what_it_made(run, greys, kind):
    linear((30, 40, 3)).save("m.keras")
    flags = ("-i", "in", "-o", "out", "--model", "m.keras", "--input-range", 0, 1, "--eps", 0.03)
    flags += ("--format", kind, "--jpeg-quality", 90, "--json", "r.json", "--resume")
    status, out, _ = run(attack, *flags, "-t", 1)
    assert (status, "compression included" in out) == (0, kind == "jpg")
    whole, (a, b, c) = read_json("r.json"), sorted(Path("out").glob(f"*.{kind}"))
    written = a.stat().st_mtime_ns
    b.unlink()
    assert run(attack, *flags, "-t", 1)[0] == 0
    assert [x["losses"] != [] and x["confident"] for x in read_json("r.json")] == [True] * 3
    assert (read_json("r.json")[0]["losses"], a.stat().st_mtime_ns) == (whole[0]["losses"], written)

    c.write_bytes(a.read_bytes())
    status, _, error = run(attack, *flags, "-t", 2)
    assert (status, c.read_bytes()) == (2, a.read_bytes())
    assert f"{a} does not reach this goal" in error
    assert f"{c} is not within" in error
    assert read_json("r.json")[0]["losses"] == whole[0]["losses"]
