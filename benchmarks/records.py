"""The strongest defenses, each measured by the cascade and then confirmed by AutoAttack.

python benchmarks/records.py FOLDER [PART ...]    FOLDER has CIFAR-10 as train/ and test/
"""

import json
from pathlib import Path

from evaluation import compare, ours
from inputs import cifar_folder
from timing import WORK, run_named, show
from training import train

CIFAR = cifar_folder()


def record(name: str, defense: str, eps: float, effort: str, data: Path | None = None) -> None:
    """On all of MNIST's test images, or on 2,000 of CIFAR's."""
    flags = ("--eps", eps, *(("--data", data) if data else ()))
    train(name, "--defense", defense, "--effort", effort, *flags)
    limit = 2000 if data else 10_000
    robust, cost = ours("--model", WORK / name / f"{defense}.keras", *flags, "--limit", limit)
    clean = json.loads((WORK / "ours.json").read_bytes())["clean_accuracy"]
    show("", f"{limit} images", f"clean {clean:.2%}", f"under the cascade {robust:.2%}", cost)


def cifar() -> None:
    """CIFAR-10 at 8/255, with the normal effort."""
    record("cifar-normal", "pgd", 8 / 255, "normal", CIFAR)


def cifar_high() -> None:
    """The same with a high effort."""
    record("cifar-high", "pgd", 8 / 255, "high", CIFAR)


def digits_high() -> None:
    """MNIST at eps 0.3."""
    record("digits-high", "pgd", 0.3, "high")


def proved_high() -> None:
    """The same with interval training."""
    record("proved-high", "ibp", 0.3, "high")


def confirm() -> None:
    """AutoAttack on 1,000 images, for each of those models that is there."""
    for model, eps, data in (
        ("cifar-normal/pgd.keras", 8 / 255, CIFAR),
        ("cifar-high/pgd.keras", 8 / 255, CIFAR),
        ("digits-high/pgd.keras", 0.3, None),
        ("proved-high/ibp.keras", 0.3, None),
    ):
        if (WORK / model).exists():
            compare(model, eps, data)


def confirm_l2() -> None:
    """The same in L2, for the first model."""
    compare("cifar-normal/pgd.keras", 0.5, CIFAR, norm="l2")


if __name__ == "__main__":
    run_named(cifar, cifar_high, digits_high, proved_high, confirm, confirm_l2)
