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


def confirm_cifar() -> None:
    """AutoAttack on 1,000 images, for the model that `cifar` leaves."""
    compare("cifar-normal/pgd.keras", 8 / 255, CIFAR)


def confirm_l2() -> None:
    """The same in L2."""
    compare("cifar-normal/pgd.keras", 0.5, CIFAR, norm="l2")


def confirm_cifar_high() -> None:
    """AutoAttack for the model of `cifar_high`."""
    compare("cifar-high/pgd.keras", 8 / 255, CIFAR)


def confirm_digits() -> None:
    """For that of `digits_high`."""
    compare("digits-high/pgd.keras", 0.3)


def confirm_proved() -> None:
    """For that of `proved_high`."""
    compare("proved-high/ibp.keras", 0.3)


if __name__ == "__main__":
    run_named(cifar, cifar_high, digits_high, proved_high)
    run_named(confirm_cifar, confirm_l2, confirm_cifar_high, confirm_digits, confirm_proved)
