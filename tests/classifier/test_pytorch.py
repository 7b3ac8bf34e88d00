from pathlib import Path

import keras
import numpy as np
import pytest
from helpers import PIG, linear_model, python, read_json
from keras import layers

import generate_targeted_adversary
from pyimagesearch import attacks, losses
from pyimagesearch import evaluate as command
from pyimagesearch.attacks.goals import goal, measure_gradient
from pyimagesearch.classifier import Classifier
from pyimagesearch.robustness import evaluate

torch = pytest.importorskip("torch")
nn = torch.nn


class Viewing(nn.Module):
    def forward(self, x):
        return x.view(len(x), -1)  # as many published models do


@pytest.fixture(scope="module")
def twins(mnist):
    """One network in both libraries."""
    keras.utils.set_random_seed(0)
    stack = [layers.Conv2D(8, 4, 2, activation="relu"), layers.Permute((3, 1, 2)), layers.Flatten()]
    model = keras.Sequential([keras.Input((28, 28, 1)), *stack, layers.Dense(10, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy")
    model.fit(*next(mnist.train.chunks()), epochs=2, verbose=0)
    module = nn.Sequential(
        nn.Conv2d(1, 8, 4, 2), nn.ReLU(inplace=True), nn.Dropout(), Viewing(), nn.Linear(1352, 10)
    )
    kernel, bias, dense, offset = map(torch.from_numpy, model.get_weights())
    weights = (kernel.permute(3, 2, 0, 1), bias, dense.T, offset)
    module.load_state_dict(dict(zip(module.state_dict(), weights, strict=True)))
    return model, module


@pytest.mark.parametrize("smooth", [False, True])
def test_gradients_are_those_of_the_keras_twin(twins, digits, smooth):
    state = goal(*digits, None) | {"x": digits[0] * 0.9 + 0.05}
    ours, theirs = (
        measure_gradient(Classifier(model, (0, 1)), losses.cross_entropy, state, smooth=smooth)
        for model in twins
    )
    assert np.abs(ours["gradient"]).max() > 0.1
    np.testing.assert_allclose(ours["gradient"], theirs["gradient"], atol=1e-3)


def test_the_same_figure_and_an_unchanged_module(twins, digits):
    data = digits[0][:60], digits[1][:60]
    reports = [evaluate(Classifier(model, (0, 1)), data, 0.05, proofs=False) for model in twins]
    ours, theirs = (report.results[0].robust.sum() for report in reports)
    assert 10 < ours < 55
    assert abs(ours - theirs) <= 1
    assert all(part.training for part in twins[1].modules())
    assert all(weight.grad is None for weight in twins[1].parameters())


@pytest.mark.parametrize(("head", "outputs"), [(nn.Softmax(1), 3), (nn.Sigmoid(), 1)])
def test_a_saturated_head_hides_nothing(head, outputs):
    rng = np.random.default_rng(0)
    images, dense = rng.uniform(0.2, 0.8, (32, 4, 4, 1)), nn.Linear(16, outputs, bias=False)
    dense.weight.data = torch.from_numpy(np.float32(300 * rng.normal(size=(outputs, 16))))
    dense.weight.data -= dense.weight.data.mean(1, keepdim=True)
    module = Classifier(nn.Sequential(nn.Flatten(), dense, head), (0, 1), input_shape=(4, 4, 1))
    kernel = dense.weight.detach().numpy().T
    linear = Classifier(linear_model(kernel, np.zeros(outputs), (4, 4, 1)), (0, 1))
    labels = linear.predict(images)
    found, optimum = (attacks.fgsm(c, images, labels, 0.1).success for c in (module, linear))
    assert optimum.any()
    assert np.array_equal(found, optimum)


def test_through_the_commands(run, twins):
    torch.save(twins[1].state_dict(), "net.pt")
    Path("mine.py").write_text(
        "import torch\nfrom torch import nn\n"
        "def load():\n"
        "    parts = nn.Conv2d(1, 8, 4, 2), nn.ReLU(), nn.Dropout(), nn.Flatten()\n"
        "    net = nn.Sequential(*parts, nn.Linear(1352, 10))\n"
        "    net.load_state_dict(torch.load('net.pt'))\n"
        "    return net\n"
    )
    model = ("--model", "mine.py:load", "--input-range", 0, 1)
    assert run(command.main, *model, "--limit", 100, "--attacks", "pgd", "--json", "r.json")[0] == 0
    report = read_json("r.json")
    assert report["clean_accuracy"] > 0.8 > report["results"][0]["robust_accuracy"]
    flags = ("-i", PIG, "-o", "a.png", "-t", 3, "--eps", 0.3)
    assert "label: 3" in run(generate_targeted_adversary.main, *flags, *model)[1]


def test_it_is_not_imported_for_other_models(digit_file):
    flags = ["--model", str(digit_file), "--limit", "20", "--attacks", "fgsm"]
    code = (
        f"import sys, pyimagesearch.evaluate as e; print(e.main({flags}), 'torch' in sys.modules)"
    )
    assert python("-c", code).stdout.endswith("0 False\n")


@pytest.mark.parametrize(
    "forward",
    [
        lambda dense, x: dense(x.view(-1, 784)),
        lambda dense, x: dense(x.flatten(1)).squeeze(),
        lambda dense, x: {"logits": dense(x.reshape(1, 784))},
        lambda dense, x: dense(x),
    ],
)
def test_styles_of_forward(forward, digits):
    module = type("Net", (nn.Linear,), {"forward": lambda self, x: forward(dense, x)})(1, 1)
    dense, images = nn.Linear(784, 10), digits[0][:9]
    expected = dense(torch.from_numpy(images.reshape(9, -1))).detach().numpy()
    classifier = Classifier(module, (0, 1))
    assert classifier.photo_shape == (28, 28, 1)
    np.testing.assert_allclose(classifier.logits(images), expected, atol=1e-5)
    np.testing.assert_allclose(classifier.outputs(images[:1]), expected[:1], atol=1e-5)
    assert attacks.fgsm(classifier, images, expected.argmax(axis=1), 0.3).success.all()
