"""The evaluation command against standard AutoAttack, on 1,000 test images spread over the set."""

import json
from pathlib import Path

import cv2
import numpy as np
import torch
from inputs import colour_digits
from pyautoattack import AutoAttack
from timing import WORK, Cost, call, command, run_named, show
from twins import to_torch, twin

from pyimagesearch.datasets import load_data
from pyimagesearch.zoo.files import load_model


def sample(data: Path | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Also saved as sample.npz."""
    test = load_data(data).test
    images, labels = next(test.select(np.arange(0, len(test), len(test) // 1000)).chunks())
    np.savez(WORK / "sample.npz", images=images, labels=labels)
    return images, labels


def ours(*flags: object) -> tuple[float, Cost]:
    """Robust accuracy, and the cost of the whole command."""
    cost = command("-m", "pyimagesearch.evaluate", *flags, "--json", WORK / "ours.json", "--quiet")
    return json.loads((WORK / "ours.json").read_bytes())["results"][0]["robust_accuracy"], cost


def autoattack(
    net: torch.nn.Module, images: np.ndarray, labels: np.ndarray, eps: float, norm: str = "linf"
) -> tuple[float, np.ndarray]:
    """The time of the attack alone, and which images stand."""
    net = net.to(memory_format=torch.channels_last)
    attack = AutoAttack(net, norm=norm.capitalize(), eps=eps, seed=0, version="standard")
    seconds, found = call(
        lambda: attack.run_standard_evaluation(to_torch(images), torch.from_numpy(labels))
    )
    return seconds, net(found[0]).argmax(1).numpy() == labels


def compare(model: str, eps: float, data: Path | None = None, norm: str = "linf") -> None:
    images, labels = sample(data)
    flags = ("--data", WORK / "sample.npz", "--eps", eps, "--norm", norm)
    robust, cost = ours("--model", WORK / model, *flags)
    seconds, stands = autoattack(twin(load_model(WORK / model)), images, labels, eps, norm)
    speed = f"{seconds / cost.seconds:.1f} times as fast"
    show(
        model,
        f"{norm} {eps:.3g}",
        f"ours {robust:.1%}, {cost}",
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


def folders() -> None:
    """The tutorial's fine-tuned model on class folders of 1,000 and of 10,000 digits."""
    test = load_data().test
    for count in (1000, 10_000):
        root = WORK / f"folders-{count}"
        for index, image in enumerate(test.read(np.arange(count))):
            (folder := root / str(test.labels[index])).mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(folder / f"{index}.png"), np.rint(image * 255).astype(np.uint8))
        flags = ("--model", WORK / "finetune" / "finetune.keras", "--data", root)
        show(f"{count} images", command("-m", "pyimagesearch.evaluate", *flags))


if __name__ == "__main__":
    run_named(tutorial, default, wide, colour, folders)
