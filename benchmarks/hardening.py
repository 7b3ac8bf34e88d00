"""Hardening a pretrained ResNet18 on CIFAR-10, against ART's fastest trainer on a PyTorch copy.

python benchmarks/hardening.py FOLDER [PART ...]    FOLDER has train/ and test/ class folders
"""

import shutil

import numpy as np
import torch
from art.data_generators import PyTorchDataGenerator
from art.defences.trainer import AdversarialTrainerFBFPyTorch
from art.estimators.classification import PyTorchClassifier
from inputs import cifar_folder
from pyautoattack import AutoAttack
from timing import WORK, call, run_named, show
from training import train
from twins import TimmResNet, to_torch, with_weights_of

from pyimagesearch.attacks import pgd
from pyimagesearch.classifier import Classifier
from pyimagesearch.datasets import load_data
from pyimagesearch.defenses import DEFENSES, tuning, variation
from pyimagesearch.robustness import evaluate
from pyimagesearch.zoo.files import load_model

CIFAR = cifar_folder()
EPS, SIDE, IMAGES = 4 / 255, 64, 5000
RUN = WORK / "cifar"
ART_PEAK = 0.21  # the learning rate that its schedule always rises to


def cifar() -> None:
    """The whole command, with the cascade in its closing table."""
    train("cifar", "--model", "resnet18", "--data", CIFAR, "--image-size", SIDE, "--limit", IMAGES)


def art() -> None:
    """ART from the same weights as `cifar`, with the same optimiser, variations and epochs."""
    data = load_data(CIFAR, shape=(SIDE, SIDE, 3)).limited(IMAGES)
    (images, labels), test = data.train.arrays(), data.test.arrays()
    recipe, original = DEFENSES["pgd"].tuning(EPS, depth=21), load_model(RUN / "original.keras")
    net = TimmResNet("resnet18", *original.layers[-1].get_weights()).requires_grad_(True)

    def report(name: str, classifier: Classifier) -> None:
        clean = np.mean(classifier.predict(test[0]) == test[1])
        robust = np.mean(~pgd(classifier, *test, EPS, steps=10).success)
        show(name, f"clean {clean:.1%}", f"under PGD-10 {robust:.1%}")

    # The script writes one file just before it trains, and the other just after.
    began, ended = ((RUN / f"{name}.keras").stat().st_mtime for name in ("original", "pgd"))
    report(f"ours, {ended - began:.0f} s", Classifier(load_model(RUN / "pgd.keras")))

    def batch(rows: list[int]) -> tuple[torch.Tensor, torch.Tensor]:
        varied = variation.varied(images[rows], recipe.shift, np.ones(len(rows), bool)).numpy()
        return to_torch(varied), torch.eye(10)[labels[rows]]

    class Trained(PyTorchClassifier):
        def loss_gradient(self, *args: object) -> np.ndarray:
            gradient = super().loss_gradient(*args)
            net.train()  # ART would leave BatchNorm frozen, which trains far worse
            return gradient

    optimizer = _scaled_adam(net, recipe.learning_rate)
    loader = torch.utils.data.DataLoader(range(IMAGES), recipe.batch_size, True, collate_fn=batch)
    wrapped = Trained(
        net, torch.nn.CrossEntropyLoss(), (3, SIDE, SIDE), 10, optimizer, clip_values=(0, 1)
    )
    feed = PyTorchDataGenerator(loader, IMAGES, recipe.batch_size)
    trainer = AdversarialTrainerFBFPyTorch(wrapped, EPS)
    seconds, _ = call(lambda: trainer.fit_generator(feed, recipe.epochs))
    report(f"ART, {seconds:.0f} s", Classifier(net, (0, 1), input_shape=(SIDE, SIDE, 3)))


def _scaled_adam(net: torch.nn.Module, peak: float) -> torch.optim.Optimizer:
    """ART sets the rate of the first group alone. Each weight's own follows that schedule."""
    weights = [*net.parameters()]
    optimizer = torch.optim.Adam([{"params": [weight]} for weight in weights], fused=True)
    rates = [peak * tuning.rate_factor(weight.detach()) for weight in weights]

    def follow(*_: object) -> None:
        share = optimizer.param_groups[0]["lr"] / ART_PEAK
        for group, rate in zip(optimizer.param_groups, rates, strict=True):
            group["lr"] = float(rate * share)

    optimizer.register_step_pre_hook(follow)
    return optimizer


def strict() -> None:
    """The cascade on 200 images, then AutoAttack's two APGDs on the 10 closest that it leaves."""
    model = load_model(RUN / "pgd.keras")
    test = load_data(CIFAR, shape=(SIDE, SIDE, 3)).test
    right = np.concatenate([Classifier(model).predict(x) == y for x, y in test.chunks()])
    show(f"clean {right.mean():.1%} of all {len(right)}")
    images, labels = test.first(200).arrays()
    (result,) = evaluate(Classifier(model), (images, labels), EPS, checks=False).results
    images, labels = images[result.robust], labels[result.robust]
    closest = np.argsort(-pgd(Classifier(model), images, labels, EPS, steps=10).margin)[:10]

    net = TimmResNet("resnet18", *model.layers[-1].get_weights())
    with_weights_of(model.get_layer("backbone"), net)
    x, y = to_torch(images[closest]), torch.from_numpy(labels[closest])
    np.testing.assert_allclose(net(x).softmax(1), model(images[closest]), atol=1e-3)
    attack = AutoAttack(net, eps=EPS, seed=0, version="standard")
    attack.attacks_to_run = ["apgd-ce", "apgd-t"]
    stands = net(attack.run_standard_evaluation(x, y)[0]).argmax(1) == y
    show(f"ours {result.robust_accuracy:.1%}", f"{stands.sum()} of {len(y)} stand")


def small() -> None:
    """200 images of 4 classes at 128x128, and 500 of 2 classes that are split 9 to 1."""
    cases = {
        "few": (128, dict.fromkeys(("airplane", "dog", "frog", "truck"), 50)),
        "uneven": (SIDE, {"automobile": 450, "horse": 50}),
    }
    for name, (side, counts) in cases.items():
        shutil.rmtree(folder := WORK / f"{name}-images", ignore_errors=True)
        for part in ("train", "test"):
            for label, count in counts.items():
                (place := folder / part / label).mkdir(parents=True)
                for file in sorted((CIFAR / part / label).iterdir())[:count]:
                    shutil.copy(file, place)
        train(name, "--model", "resnet18", "--data", folder, "--image-size", side)


if __name__ == "__main__":
    run_named(cifar, art, strict, small)
