"""The evaluation command against standard AutoAttack, on 1,000 test images spread over the set."""

import json
from pathlib import Path

import numpy as np
import torch
from inputs import colour_digits
from pyautoattack import AutoAttack
from timing import WORK, call, command, run_named, show
from twins import to_torch, twin

from pyimagesearch.datasets import load_data
from pyimagesearch.models import load_model


def compare(model: str, eps: float, data: Path | None = None) -> None:
    """Our time includes starting Python and loading the model; AutoAttack's does not."""
    test = load_data(data).test
    images, labels = next(test.select(np.arange(0, len(test), len(test) // 1000)).chunks())
    np.savez(WORK / "sample.npz", images=images, labels=labels)
    flags = ("--data", WORK / "sample.npz", "--eps", eps, "--json", WORK / "ours.json", "--quiet")
    cost = command("-m", "pyimagesearch.evaluate", "--model", WORK / model, *flags)
    ours = json.loads((WORK / "ours.json").read_bytes())["results"][0]["robust_accuracy"]

    net = twin(load_model(WORK / model)).to(memory_format=torch.channels_last)
    attack = AutoAttack(net, eps=eps, seed=0, version="standard")
    seconds, found = call(
        lambda: attack.run_standard_evaluation(to_torch(images), torch.from_numpy(labels))
    )
    stands = net(found[0]).argmax(1).numpy() == labels
    np.save((WORK / model).with_suffix(".autoattack.npy"), stands)
    speed = f"{seconds / cost.seconds:.1f} times as fast"
    show(
        model,
        f"eps {eps:.3g}",
        f"ours {ours:.1%}, {cost}",
        f"AutoAttack {stands.mean():.1%}, {seconds:.0f} s",
        speed,
    )


def tutorial() -> None:
    """The tutorial's two models."""
    compare("finetune/undefended.keras", 0.1)
    compare("finetune/finetune.keras", 0.1)


def default() -> None:
    """PGD training at eps 0.1."""
    compare("default/pgd.keras", 0.1)


def wide() -> None:
    """PGD training at eps 0.3."""
    compare("wide/pgd.keras", 0.3)


def colour() -> None:
    """PGD training on digits in colour."""
    compare("colour/pgd.keras", 8 / 255, colour_digits())


if __name__ == "__main__":
    run_named(tutorial, default, wide, colour)
