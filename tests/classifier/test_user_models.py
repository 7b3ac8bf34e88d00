"""Ways of building one and the same classifier, which must all get the same figure."""

from pathlib import Path

import keras
import numpy as np
import pytest
from keras import layers, ops

from pyimagesearch.adversary import Settings
from pyimagesearch.classifier import Classifier
from pyimagesearch.errors import InputError
from pyimagesearch.photo import attack_photos
from pyimagesearch.robustness import evaluate
from pyimagesearch.zoo.files import load_model

IMAGE = (28, 28, 1)


def chain(shape, *stack):
    return keras.Sequential([keras.Input(shape), *stack])


def headless(model):
    return keras.Model(model.inputs[0], model.layers[-2].output)


def averaged(model):
    image = keras.Input(IMAGE)
    return keras.Model(image, layers.Average()([model(image), model(image)]))


def robust(model, data, input_range=None, **options):
    classifier = Classifier(model, input_range, **options)
    report = evaluate(classifier, data, 0.05, attacks=["fgsm", "apgd-margin"])
    return report.results[0].robust_accuracy


@pytest.fixture(scope="module")
def truth(digit_model, digits):
    figure = robust(digit_model, digits, (0, 1))
    assert 0.1 < figure < 0.9
    return pytest.approx(figure, abs=0.011)


VARIANTS = {
    "logits after Rescaling": (
        lambda m: chain(IMAGE, layers.Rescaling(1 / 255), headless(m)),
        None,
    ),
    "saturated softmax": (
        lambda m: chain(IMAGE, headless(m), layers.Rescaling(500), layers.Softmax()),
        (0, 1),
    ),
    "-1 to 1": (lambda m: chain(IMAGE, layers.Rescaling(0.5, 0.5), m), (-1, 1)),
    "nested augmentation": (
        lambda m: chain(IMAGE, chain(IMAGE, layers.RandomFlip(), layers.Dropout(0.5)), m),
        (0, 1),
    ),
    "flat input": (lambda m: chain((784,), layers.Reshape(IMAGE), m), (0, 1)),
    "no channel axis": (lambda m: chain((28, 28), layers.Reshape(IMAGE), m), (0, 1)),
    "channels first": (lambda m: chain((1, 28, 28), layers.Permute((2, 3, 1)), m), (0, 1)),
    "Flatten after softmax": (
        lambda m: chain(IMAGE, m, layers.Reshape((1, 10)), layers.Flatten()),
        (0, 1),
    ),
    "ensemble": (averaged, (0, 1)),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_the_figure_does_not_depend_on_the_wrapping(digit_model, digits, truth, name):
    wrap, input_range = VARIANTS[name]
    weights = digit_model.get_weights()
    assert robust(wrap(digit_model), digits, input_range) == truth
    assert all(map(np.array_equal, weights, digit_model.get_weights(), strict=True))


def test_the_figure_does_not_depend_on_the_batch_size(digit_model, digits, truth):
    assert robust(digit_model, digits, (0, 1), batch_size=7) == truth


def test_one_sigmoid_is_its_two_logit_twin(digit_model, digits):
    threes_and_fives = np.isin(digits[1], (3, 5))
    data = digits[0][threes_and_fives], (digits[1][threes_and_fives] == 5).astype(int)
    two, one = layers.Dense(2, use_bias=False), layers.Dense(1, "sigmoid", use_bias=False)
    twins = [chain(IMAGE, headless(digit_model), head) for head in (two, one)]
    two.set_weights([np.eye(10)[:, [3, 5]]])
    one.set_weights([np.eye(10)[:, [5]] - np.eye(10)[:, [3]]])
    assert 0 < robust(twins[0], data, (0, 1)) == robust(twins[1], data, (0, 1)) < 1


def test_the_range_is_never_guessed(digit_model, digit_file):
    with pytest.raises(InputError, match="--input-range"):
        Classifier(digit_model)
    assert Classifier(load_model(digit_file)).input_range == (0, 1)
    with pytest.raises(InputError, match="takes 0-1"):
        Classifier(load_model(digit_file), (0, 255))


def test_masked_gradients_stop_it_and_square_sees_through_them(digit_model, digits):
    image = keras.Input(IMAGE)
    rounding = Classifier(keras.Model(image, digit_model(ops.round(image * 255) / 255)), (0, 1))
    with pytest.raises(InputError, match="gradient is zero"):
        evaluate(rounding, digits)
    report = evaluate(rounding, (digits[0][:40], digits[1][:40]), 0.2, attacks=["square"])
    assert report.results[0].robust_accuracy < 0.1


def test_misleading_gradients_get_a_warning(digit_model, digits):
    image = keras.Input(IMAGE)
    corner = image[:, :1, :1]  # the only pixel that gets a gradient
    blind = keras.Model(image, digit_model(ops.stop_gradient(image - corner) + corner))
    report = evaluate(Classifier(blind, (0, 1)), (digits[0][:40], digits[1][:40]), 0.15)
    assert report.results[0].robust_accuracy < 0.1
    assert "Square broke" in report.warnings[0]


def test_h5_files_open(digit_model, digits):
    digit_model.save("old.h5")
    np.testing.assert_allclose(load_model("old.h5")(digits[0]), digit_model(digits[0]), atol=1e-6)


@pytest.mark.parametrize("name", ["lambda.keras", "lambda.h5"])
def test_code_in_a_model_file_is_not_run(name):
    marks = layers.Lambda(lambda x: open("ran", "w").close() or x)  # noqa: PTH123
    chain(IMAGE, marks).save(name)
    Path("ran").unlink()
    with pytest.raises(InputError, match="Lambda"):
        load_model(name)
    assert not Path("ran").exists()


@pytest.mark.parametrize("name", ["text.keras", "text.h5", "text.txt"])
def test_a_file_that_is_no_model(name):
    Path(name).write_text("hello")
    with pytest.raises(InputError, match="not a whole"):
        load_model(name)


def test_a_sigmoid_for_each_class_keeps_its_own_scores(digit_model, digits):
    lowered = chain(IMAGE, headless(digit_model), layers.Rescaling(1, -14))
    model = chain(IMAGE, lowered, layers.Activation("sigmoid"))
    classifier, own = Classifier(model, (0, 1)), model(digits[0][:3]).numpy()
    assert own.max() < 0.5
    np.testing.assert_allclose(classifier.probabilities(digits[0][:3]), own, atol=1e-6)

    photo = np.uint8(digits[0][0] * 255)
    (result,) = attack_photos(classifier, [photo], 3, Settings(eps=0.5, confidence=0.6))
    assert result.confidence == pytest.approx(float(model(result.image[None] / 255)[0, 3]), 1e-4)
    assert result.confident


@pytest.mark.parametrize("activation", ["softmax", "sigmoid"])
def test_a_bfloat16_ensemble_keeps_its_own_scores(digit_model, digits, activation):
    image, half = keras.Input(IMAGE), {"dtype": "mixed_bfloat16"}
    members = [
        layers.Activation(activation, **half)(headless(digit_model)(image) * k) for k in (1, 0.7)
    ]
    model = keras.Model(image, layers.Average(**half)(members))
    own = ops.convert_to_numpy(ops.cast(model(digits[0][:5]), "float32"))
    assert np.array_equal(Classifier(model, (0, 1)).probabilities(digits[0][:5]), own)


def test_a_hard_sigmoid_is_a_probability_and_a_bare_one_is_refused():
    images = np.linspace(0.05, 0.95, 40, dtype="float32").reshape(-1, 1, 1, 1)
    labels = (images.ravel() > 0.5).astype(int)
    hard, bare = (
        chain((1, 1, 1), layers.Flatten(), layers.Dense(1, a)) for a in ("hard_sigmoid", None)
    )
    hard.set_weights([np.array([[6.0]]), np.array([-3.0])])
    bare.set_weights([np.array([[1.0]]), np.array([0.0])])
    assert np.array_equal(Classifier(hard, (0, 1)).predict(images), labels)
    with pytest.raises(InputError, match="looks like a probability"):
        evaluate(Classifier(bare, (0, 1)), (images, labels))


def test_huge_logits_and_nan_do_not_pass_for_robustness(digit_model, digits, truth):
    shifted = chain(IMAGE, headless(digit_model), layers.Rescaling(1, 1e5))
    assert robust(shifted, digits, (0, 1)) == pytest.approx(truth.expected, abs=0.03)

    image = keras.Input(IMAGE)
    fragile = keras.Model(image, digit_model(image) + 0 * ops.sqrt(0.02 - image[:, 0, 0]))
    data = digits[0][:50], digits[1][:50]
    report = evaluate(Classifier(fragile, (0, 1)), data, 0.05, attacks=["square"])
    assert report.results[0].robust_accuracy == 0
