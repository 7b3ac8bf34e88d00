"""`--smallest` against adv-lib's minimum-norm attacks at 1,000 steps, on 1,000 test images."""

import json
import math
import sys
from functools import partial
from pathlib import Path
from unittest.mock import MagicMock

import keras
import numpy as np
import torch
from evaluation import sample
from inputs import FASHION, colour_digits
from timing import WORK, call, command, run_named, show
from twins import to_torch, twin, without_torchvision

from pyimagesearch.budget import Budget
from pyimagesearch.datasets import load_data
from pyimagesearch.defenses import defend
from pyimagesearch.simplecnn import SimpleCNN
from pyimagesearch.zoo.files import load_model, save_model

STEPS, HEAT, BATCH = 1000, 50, 250  # the best peer is picked in a heat, on so many images


def peers(norm: str) -> dict:
    """DDN and ALMA have no L-infinity form. FMN's authors give it a step of 10 there."""
    without_torchvision()
    sys.modules["visdom"] = MagicMock()  # for live plots, which are not asked for
    from adv_lib.attacks import alma, ddn, fmn, pdpgd

    if norm == "linf":
        return {
            "FMN": partial(fmn, norm=math.inf, steps=STEPS, α_init=10),
            "PDPGD": partial(pdpgd, norm=math.inf, num_steps=STEPS),
        }
    return {
        "FMN": partial(fmn, norm=2, steps=STEPS),
        "DDN": partial(ddn, steps=STEPS, levels=None),
        "ALMA": partial(alma, num_steps=STEPS),
        "PDPGD": partial(pdpgd, norm=2, num_steps=STEPS),
    }


def distances(attack: partial, net: torch.nn.Module, x: np.ndarray, y: np.ndarray, norm: str):
    """As ours are: 0 where the model is wrong anyway, and infinite where it stays right."""
    images, labels, found = to_torch(x), torch.from_numpy(y), np.zeros(len(x))
    for rows in (net(images).argmax(1) == labels).nonzero()[:, 0].split(BATCH):
        examples = attack(net, images[rows], labels[rows]).detach()
        lengths = Budget(0, norm).distance(images[rows].numpy(), examples.numpy())
        found[rows] = np.where(net(examples).argmax(1) == labels[rows], np.inf, lengths)
    return found


def ours(model: Path, *flags: object) -> tuple[dict, object]:
    data = ("--data", WORK / "sample.npz", "--json", WORK / "ours.json", "--quiet")
    cost = command("-m", "pyimagesearch.evaluate", "--model", model, *data, *flags)
    return json.loads((WORK / "ours.json").read_bytes()), cost


def compare(model: Path, data: Path | None = None) -> None:
    (images, labels), net = sample(data), twin(load_model(model))
    for norm in ("linf", "l2"):
        few, attacks = slice(0, None, len(labels) // HEAT), peers(norm)
        heat = {
            name: np.median(distances(attack, net, images[few], labels[few], norm))
            for name, attack in attacks.items()
        }
        best = min(heat, key=heat.get)
        seconds, theirs = call(partial(distances, attacks[best], net, images, labels, norm))
        report, cost = ours(model, "--smallest", "--norm", norm)
        found = np.nan_to_num(np.array(report["distances"], float), nan=np.inf)
        heat["ours"] = np.median(found[few])
        show(
            norm,
            f"ours {report['median_distance']:.4f}, {cost}",
            f"{best} {np.median(theirs):.4f}, {seconds:.0f} s",
            f"{seconds / cost.seconds:.1f} times as fast",
            ", ".join(f"{name} {median:.4f}" for name, median in heat.items()),
        )

        # Where a tenth, and half, of the images that were right have broken
        eps = [float(f"{value:.2g}") for value in np.quantile(found[found != 0], [0.1, 0.5])]
        for result in ours(model, "--norm", norm, "--eps", *eps)[0]["results"]:
            curve = f"curve {np.mean(found > result['eps']):.1%}"
            show("", f"eps {result['eps']}", curve, f"cascade {result['robust_accuracy']:.1%}")


def hardened(name: str, data: Path, eps: float, images: int, epochs: int) -> Path:
    """SimpleCNN after a short PGD training. The search was tuned on others, of seed 0."""
    if not (path := WORK / f"{name}.keras").exists():
        keras.utils.set_random_seed(1)
        train = load_data(data).train.first(images)
        model = SimpleCNN.build(*train.shape, classes=10)
        defend(model, train, eps=eps, input_range=(0, 1), epochs=epochs, verbose=0)
        save_model(model, path)
    return path


def undefended() -> None:
    """The tutorial's network on digits."""
    compare(WORK / "default" / "undefended.keras")


def fashion() -> None:
    """PGD training on Fashion-MNIST."""
    compare(hardened("fashion", FASHION, 0.1, images=40_000, epochs=3), FASHION)


def colour() -> None:
    """PGD training on digits in colour."""
    compare(hardened("colour", colour_digits(), 8 / 255, images=60_000, epochs=4), colour_digits())


if __name__ == "__main__":
    run_named(undefended, fashion, colour)
