"""PGD on digits: attacking, and an epoch of adversarial training, here and in the peers."""

from functools import partial

import keras
import numpy as np
import torch
from art.defences.trainer import AdversarialTrainerMadryPGD
from art.estimators.classification import PyTorchClassifier, TensorFlowV2Classifier
from peers import in_batches, pgd_peers
from timing import WORK, call, run_named, show
from tutorial_defense import adversaries
from twins import to_torch, twin

from pyimagesearch.attacks import pgd
from pyimagesearch.classifier import Classifier
from pyimagesearch.datasets import load_data
from pyimagesearch.defenses import defend
from pyimagesearch.defenses.recipes import Recipe
from pyimagesearch.fgsm import generate_image_adversary
from pyimagesearch.simplecnn import SimpleCNN
from pyimagesearch.zoo import load_classifier

EPS, BATCH, STEPS, RATE = 0.1, 128, 3, 3e-3
DATA = load_data()
X, Y = next(DATA.test.first(1000).chunks())


def attack() -> None:
    """PGD-40 on 1,000 digits at eps 0.1, warm, each peer at the best of three batch sizes."""
    for model in ("undefended", "pgd"):
        classifier = load_classifier(WORK / "default" / f"{model}.keras")
        attacks = {"ours": lambda x, y, c=classifier: pgd(c, x, y, EPS).images}
        attacks |= pgd_peers(classifier, twin(classifier.model), EPS, targeted=False)
        for name, run in attacks.items():
            sizes = (1000,) * 3 if name == "ours" else (125, 250, 1000)
            times = []
            for size in sizes:
                run(X[:size], Y[:size])
                seconds, found = call(partial(in_batches, run, X, Y, size))
                times.append(seconds)
            show(
                model,
                name,
                f"{min(times):.2f} s",
                f"{np.mean(classifier.predict(found) == Y):.1%} right",
            )


def tutorial_fgsm() -> None:
    """`generate_image_adversary` against the tutorial's eager loop."""
    model, labels = SimpleCNN.build(28, 28, 1, 10), np.eye(10, dtype="f")[Y]
    first, _ = call(lambda: generate_image_adversary(model, X[:1], labels[0], 0.1))
    singly, _ = call(
        lambda: [
            generate_image_adversary(model, x[None], y, 0.1) for x, y in zip(X, labels, strict=True)
        ]
    )
    at_once, _ = call(lambda: generate_image_adversary(model, X, labels, 0.1))
    eager, _ = call(lambda: adversaries(model, X, labels))
    show(
        f"first call {first:.2f} s",
        f"1,000 digits singly {singly:.2f} s",
        f"at once {at_once:.2f} s",
        f"tutorial {eager:.1f} s",
    )


def epoch() -> None:
    """One epoch of SimpleCNN on 60,000 digits: 3 PGD steps, batches of 128, Adam."""

    images, labels = DATA.train.read(np.arange(60_000)), DATA.train.labels
    model = SimpleCNN.build(28, 28, 1, 10)
    recipe = Recipe("simple", 1, RATE, BATCH, attack_steps=STEPS)
    options = {"eps": EPS, "input_range": (0, 1), "validation": (X[:50], Y[:50]), "verbose": 0}
    seconds, _ = call(lambda: defend(model, (images, labels), epochs=1, recipe=recipe, **options))
    robust = np.mean(~pgd(Classifier(model, (0, 1)), X, Y, EPS).success)
    show("ours, with compiling", f"{seconds:.1f} s", f"{robust:.1%} under PGD")

    def fresh_twin() -> tuple[torch.nn.Module, torch.optim.Optimizer]:
        net = twin(SimpleCNN.build(28, 28, 1, 10)).requires_grad_(True)
        return net, torch.optim.Adam(net.parameters(), RATE, fused=True)

    def report(name: str, seconds: float, net: torch.nn.Module) -> None:
        robust = np.mean(~pgd(Classifier(net, (0, 1)), X, Y, EPS).success)
        show(name, f"{seconds:.1f} s", f"{robust:.1%} under PGD")

    def art_epoch(estimator: object, x: np.ndarray) -> float:
        trainer = AdversarialTrainerMadryPGD(estimator, 1, BATCH, EPS, 0.7 * EPS, STEPS, 1)
        trainer.attack.set_params(verbose=False, batch_size=BATCH)
        return call(lambda: trainer.fit(x, np.eye(10, dtype="f")[labels]))[0]

    net, optimizer = fresh_twin()
    wrapped = PyTorchClassifier(
        net, torch.nn.CrossEntropyLoss(), (1, 28, 28), 10, optimizer, clip_values=(0, 1)
    )
    report("ART on PyTorch", art_epoch(wrapped, to_torch(images).numpy()), net)

    model, loss = SimpleCNN.build(28, 28, 1, 10), keras.losses.CategoricalCrossentropy()
    wrapped = TensorFlowV2Classifier(
        model, 10, (28, 28, 1), loss, keras.optimizers.Adam(RATE), clip_values=(0, 1)
    )
    report("ART on the Keras model", art_epoch(wrapped, images), twin(model))


if __name__ == "__main__":
    run_named(attack, tutorial_fgsm, epoch)
