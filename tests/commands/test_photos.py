import re
import shutil
from pathlib import Path

import cv2
import keras
import numpy as np
import pytest
import safetensors.numpy
from helpers import PIG, pixels_of, read_json
from hypothesis import given
from hypothesis import strategies as st
from keras import layers
from PIL import Image

from generate_targeted_adversary import main as attack
from predict_normal import main as predict
from pyimagesearch.adversary import Settings
from pyimagesearch.photo import Adversary, attack_photos
from pyimagesearch.zoo import load_classifier


@pytest.fixture
def quick(run, colour_file):
    """The attack script on the quick model."""
    return lambda *flags: run(attack, "--model", colour_file, *flags)


@pytest.fixture
def flag():
    """A picture that is half red and half blue, at the quick model's size."""
    pixels = np.zeros((24, 32, 3), np.uint8)
    pixels[:, :16, 0] = pixels[:, 16:, 2] = 255
    Image.fromarray(pixels).save("flag.png")
    return pixels


def test_the_tutorials_commands(run, pig, shared_resnets):
    lines = run(predict, "--image", PIG)[1].splitlines()
    assert lines[:4] == [
        "[INFO] loading image...",
        "[INFO] loading pre-trained ResNet50 model...",
        "[INFO] making predictions...",
        "[INFO] hog => 341",
    ]
    assert re.fullmatch(r"\[INFO\] 2\. wild_boar: \d+\.\d\d%", lines[5])

    flags = ("--output", "豚 é.png", "--class-idx", 341, "--target-class-idx", 189)
    status, out, _ = run(attack, "--input", PIG, *flags, "--figure", "figure.png")
    confidence = re.search(r"label: Lakeland_terrier confidence: (\S+)%", out)[1]
    assert status == 0
    assert float(confidence) >= 99
    assert np.abs(pixels_of("豚 é.png") - cv2.resize(pig, (224, 224))).max() == 2
    assert f"1. Lakeland_terrier: {confidence}%" in run(predict, "-i", "豚 é.png")[1]
    assert Image.open("figure.png").width > 3 * 224


def test_jpeg_on_resnet(resnet, pig):
    settings = Settings(eps=4 / 255, suffix=".jpg", jpeg_quality=75, confidence=0.9)
    attack_photos(resnet, [pig], 189, settings)[0].save("out.jpg")
    assert resnet.predict(pixels_of("out.jpg")[None] / 255) == 189


def test_a_lossless_file_survives_being_saved_again_on_resnet(resnet, pig):
    settings = Settings(eps=4 / 255, jpeg_quality=80, confidence=0.9)
    attack_photos(resnet, [pig], 189, settings)[0].save("out.png")
    Image.open("out.png").save("again.jpg", quality=80)
    assert (
        resnet.predict(np.stack([pixels_of("out.png"), pixels_of("again.jpg")]) / 255) == 189
    ).all()


def test_keep_size_on_resnet(pig, shared_resnets):
    resnet = load_classifier("resnet18")
    result = attack_photos(
        resnet, [pig], 189, Settings(eps=4 / 255, keep_size=True, confidence=0.9)
    )[0]
    views = [
        cv2.resize(result.image, (224, 224), interpolation=m)
        for m in (cv2.INTER_LINEAR, cv2.INTER_AREA)
    ]
    views += [
        Image.fromarray(result.image).resize((224, 224), m)
        for m in (Image.BILINEAR, Image.BICUBIC, Image.LANCZOS)
    ]
    assert (resnet.predict(np.stack(views) / 255) == 189).all()
    assert np.abs(result.image - pig.astype(int)).max() == 4


def test_red_stays_red(run, flag):
    assert run(attack, "-i", "flag.png", "-o", "out.png", "--untargeted", "--confidence", 0)[0] == 0
    assert 0 < np.abs(pixels_of("out.png") - cv2.resize(flag, (224, 224))).max() <= 2


def test_a_miss_exits_1_and_leaves_the_output_alone(quick, flag):
    Path("out.png").write_text("precious")
    status, _, error = quick(
        "-i", "flag.png", "-o", "out.png", "-t", 1, "--steps", 0, "--figure", "f.png"
    )
    assert (status, Path("out.png").read_text()) == (1, "precious")
    assert Image.open("f.png").width > 500
    assert "--eps" in error


def test_smallest_is_smallest(quick, flag):
    common = ("-i", "flag.png", "-o", "out.png", "-t", 2, "--steps", 60, "--json", "r.json")
    quick(*common, "--smallest")
    levels = read_json("r.json")[0]["levels"]
    assert read_json("r.json")[0]["confident"]
    assert np.abs(pixels_of("out.png") - flag).max() == levels > 2
    quick(*common, "--eps", f"{levels - 1}/255")
    assert not read_json("r.json")[0]["confident"]


def test_upright_full_size_masked_and_without_location(quick, pig):
    exif = Image.Exif()
    exif[0x0112] = 6
    exif.get_ifd(0x8825)[1] = "N"
    Image.fromarray(np.rot90(pig[:200])).save("phone.png", exif=exif)
    mask = np.zeros(pig[:200].shape[:2], bool)
    mask[50:] = True
    Image.fromarray(mask).save("mask.png")
    flags = ("--keep-size", "--mask", "mask.png", "--eps", "30/255", "--untargeted")
    status, out, _ = quick("-i", "phone.png", "-o", "out.png", *flags)
    changed = (pixels_of("out.png") != pig[:200]).any(axis=2)
    assert status == 0
    assert changed[mask].any()
    assert not changed[~mask].any()
    assert not Image.open("out.png").getexif()
    assert "Pillow Lanczos" in out


def test_a_folder_with_a_bad_file_and_a_repeated_stem(quick, flag):
    Path("in").mkdir()
    for name in ("a.png", "a.bmp", "a-2.png"):
        Image.fromarray(flag).save(f"in/{name}")
    Path("in/broken.jpg").write_text("")
    Path("in/.DS_Store").write_text("")
    flags = ("-t", 1, "--eps", "9/255", "--json", "out/r.json")
    status, out, error = quick("-i", "in", "-o", "out", *flags)
    assert (status, "broken.jpg" in error, "3 saved" in out) == (2, True, True)
    assert sorted(path.name for path in Path("out").glob("*.png")) == [
        "a-2.png",
        "a-3.png",
        "a.png",
    ]
    assert [entry["success"] for entry in read_json("out/r.json")] == [True, True, True, False]


def test_a_model_from_the_training_script_with_class_names(run, digit_file, digits):
    Image.fromarray(np.uint8(digits[0][0, ..., 0] * 255)).resize((56, 56)).save("seven.png")
    Path("names.txt").write_text("\n".join(["zero", "$one^$", "two", *"3456", "seven", "8", "9"]))
    model = ("--model", digit_file, "--classes", "names.txt")
    assert "seven => 7" in run(predict, "-i", "seven.png", *model)[1]
    flags = ("-t", "$one^$", "-c", 3, "--eps", 0.3, "--figure", "figure.png")
    assert (
        "note: the model sees seven"
        in run(attack, "-i", "seven.png", "-o", "out.png", *flags, *model)[1]
    )
    run(predict, "-i", "out.png", "seven.png", "--top", 1, "--json", "r.json", *model)
    assert [[p["index"] for p in entry["predictions"]] for entry in read_json("r.json")] == [
        [1],
        [7],
    ]


def test_show_without_a_display(quick, flag, monkeypatch):
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    status, out, _ = quick(
        "-i", "flag.png", "-o", "o.png", "-t", 1, "--eps", 0.1, "--show", "--figure", "f.png"
    )
    assert (status, "no display" in out) == (0, True)


@pytest.mark.parametrize(
    "flags",
    [
        ("-o", "missing/out.png"),
        ("-o", "out.xyz"),
        ("-o", "./pig.jpg"),
        ("-o", "out.png", "--figure", "out.png"),
        ("-o", "out.png", "--eps", 2),
        ("-o", "out.png", "--eps", 0.001),
        ("-o", "out.png", "--confidence", 99),
        ("-o", "out.png", "-c", "crane"),
        ("-o", "out.png", "--untargeted"),
    ],
)
def test_refusals_come_before_the_model_loads(refused, flags, monkeypatch):
    shutil.copy(PIG, "pig.jpg")
    monkeypatch.setattr(
        "pyimagesearch.cli.models.start_tensorflow", lambda: pytest.fail("too late")
    )
    refused(attack, "-i", "pig.jpg", "-t", 189, *flags)
    assert [path.name for path in Path().iterdir()] == ["pig.jpg"]
    assert Path("pig.jpg").read_bytes() == PIG.read_bytes()


def test_cut_short_weights_are_refused(refused):
    Path("model.safetensors").write_bytes(b"half")
    assert "--model FILE" in refused(predict, "-i", PIG, "--model", "model.safetensors")


def test_keras_own_resnet50_takes_the_same_path(run, resnet, monkeypatch):
    """Its weights need a download, so ours answer for it: both take `preprocess_input`'s output."""
    monkeypatch.setattr("keras.applications.ResNet50", lambda weights: resnet.model)
    assert run(attack, "-i", PIG, "-o", "out.png", "-t", 189, "--model", "keras")[0] == 0
    saved = keras.applications.resnet50.preprocess_input(pixels_of("out.png")[None] * 1.0)
    assert resnet.model(saved)[0, 189] >= 0.99


def test_the_last_step_is_printed_and_every_loss_recorded(quick, flag):
    flags = ("-i", "flag.png", "-o", "o.png", "-t", 1, "--eps", 0.1, "--json", "r.json")
    out = quick(*flags, "--learning-rate", 0.4)[1]
    losses = read_json("r.json")[0]["losses"]
    step, loss = re.findall(r"step: (\d+), loss: (.*)\.\.\.", out)[-1]
    assert (int(step) + 1, float(loss)) == (len(losses), pytest.approx(losses[-1]))
    assert losses[0] > 0 > losses[-1]
    quick(*flags)
    assert len(read_json("r.json")[0]["losses"]) < len(losses)


def test_an_edit_of_clip_eps_shows_in_the_file(quick, flag, monkeypatch):
    monkeypatch.setattr("pyimagesearch.adversary.clip_eps", lambda tensor, eps: tensor * 1)
    assert quick("-i", "flag.png", "-o", "out.png", "-t", 1, "--eps", "1/255")[0] == 0
    assert np.abs(pixels_of("out.png") - flag).max() > 1


@pytest.fixture(scope="module")
def quick_classifier(colour_file):
    return load_classifier(colour_file)


@given(
    size=st.tuples(st.integers(1, 70), st.integers(1, 70)),
    grey=st.booleans(),
    levels=st.integers(0, 255),
    quality=st.sampled_from([None, 50]),
)
def test_the_budget_holds_at_any_size(quick_classifier, size, grey, levels, quality):
    photo = np.random.default_rng(levels).choice(
        np.uint8([0, 1, 128, 255]), size if grey else (*size, 3)
    )
    photo.flags.writeable = False
    settings = Settings(eps=levels / 255, keep_size=True, steps=3, jpeg_quality=quality)
    (result,) = attack_photos(quick_classifier, [photo], 1, settings)
    assert result.image.shape == (*size, 3)
    assert (
        np.abs(result.image - np.atleast_3d(photo).astype(int)).max()
        == result.largest_change
        <= levels
    )


def test_smallest_never_goes_past_the_class_for_a_confidence_out_of_reach(quick, flag):
    def levels(*flags):
        status, *_ = quick(
            "-i", "flag.png", "-o", "o.png", "--steps", 30, "--json", "r.json", *flags
        )
        return None if status else read_json("r.json")[0]["largest_change"]

    least = levels("-t", 2, "--smallest", "--confidence", 0)
    assert levels("-t", 2, "--smallest", "--confidence", 1) == least
    assert (
        levels("-t", 2, "--smallest", "--confidence", 0.9999, "--eps", f"{least + 1}/255") == least
    )
    assert levels("-t", 2, "--smallest") > least

    least = levels("--untargeted", "--smallest")
    assert levels("--untargeted", "--eps", f"{least - 1}/255") is None
    assert levels("--untargeted", "--smallest", "--confidence", 0.99) > least


def test_a_name_that_was_not_typed_replaces_nothing(refused, flag):
    Image.fromarray(flag).save("a.jpg")
    Image.fromarray(flag).save("b.jpg")
    Path("a.png").write_text("precious")
    assert "a.png already exists" in refused(attack, "-i", "a.jpg", "b.jpg", "-o", ".", "-t", 1)
    assert Path("a.png").read_text() == "precious"


def test_ctrl_c_in_a_folder_records_what_was_finished(quick, flag, monkeypatch):
    Path("in").mkdir()
    for index in range(20):
        Image.fromarray(flag).save(f"in/{index:02}.png")

    def save_until_interrupted(result, path, save=Adversary.save):
        if path.name == "10.png":
            raise KeyboardInterrupt
        save(result, path)

    monkeypatch.setattr(Adversary, "save", save_until_interrupted)
    assert quick("-i", "in", "-o", "out", "-t", 1, "--eps", 0.1, "--json", "r.json")[0] == 130
    saved = [Path(entry["output"]) for entry in read_json("r.json")]
    assert saved == sorted(Path("out").iterdir()) != []


def test_a_photo_too_long_for_its_format_does_not_end_a_folder(quick, flag):
    Image.new("RGB", (70_000, 1)).save("long.png")
    flags = ("-t", 1, "--eps", 0.3, "--keep-size", "--jpeg-quality", 95)
    status, out, error = quick("-i", "long.png", "flag.png", "-o", "out", *flags)
    assert (status, "1 saved" in out, "long.png: a .jpg file holds" in error) == (2, True, True)


def save_with_first_layer(layer, colour_file):
    model = keras.saving.load_model(colour_file)
    keras.Sequential([keras.Input((24, 32, 3)), layer, model]).save("mine.keras")
    return "--model", "mine.keras", "--input-range", 0, 255


def test_a_model_that_gives_nan_is_refused(refused, colour_file, flag):
    model = save_with_first_layer(layers.Rescaling(float("nan")), colour_file)
    assert "NaN" in refused(predict, "-i", "flag.png", PIG, *model)
    assert "NaN" in refused(attack, "-i", "flag.png", "-o", "out.png", "-t", 1, *model)
    assert not Path("out.png").exists()


def test_a_photo_on_which_the_model_gives_nan_does_not_end_a_folder(run, colour_file, flag):
    model = save_with_first_layer(layers.LayerNormalization([1, 2, 3], epsilon=0.0), colour_file)
    Image.new("RGB", (32, 24)).save("black.png")
    status, out, error = run(predict, "-i", "black.png", "flag.png", *model)
    assert (status, "flag.png:" in out, "nan" in out) == (2, True, False)
    assert "black.png: the model's outputs are NaN" in error


def test_a_layer_without_a_gradient_is_named(refused, colour_file, flag):
    model = save_with_first_layer(layers.Resizing(24, 32, "area"), colour_file)
    assert "ResizeArea" in refused(attack, "-i", "flag.png", "-o", "out.png", "-t", 1, *model)


def test_keras_set_to_channels_first(refused):
    keras.config.set_image_data_format("channels_first")
    try:
        assert "keras.json" in refused(predict, "-i", PIG)
    finally:
        keras.config.set_image_data_format("channels_last")


def test_other_weights_are_not_called_damaged(refused):
    safetensors.numpy.save_file({"weight": np.ones(3)}, "mine.safetensors")
    error = refused(predict, "-i", PIG, "--model", "mine.safetensors")
    assert ("other weights" in error, "delete" in error) == (True, False)


def test_a_looping_link_and_a_name_too_long_do_not_end_a_folder(quick, flag):
    Path("in").mkdir()
    Path("in/loop.png").symlink_to("loop.png")
    for name in ("n" * 251 + ".bmp", "n" * 251 + ".png", "z.png"):
        Image.fromarray(flag).save(f"in/{name}")
    status, out, error = quick("-i", "in", "-o", "out", "-t", 1, "--eps", 0.1)
    assert (status, "2 saved" in out, len(error.splitlines())) == (2, True, 2)
