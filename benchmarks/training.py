"""The training script against the tutorial's procedure. The models stay for the other suites."""

import json
import shutil

from inputs import FASHION, colour_digits
from timing import WORK, command, run_named, show


def train(name: str, *flags: object) -> None:
    folder = WORK / name
    shutil.rmtree(folder, ignore_errors=True)
    cost = command("train_adversarial_defense.py", "--output-dir", folder, *flags)
    report = json.loads((folder / "report.json").read_bytes())
    show(name, cost, *(f"{line['accuracy']:.4f}" for line in report["tutorial"].values()))
    for model, scores in report["table"].items():
        show("", model, *(f"{column} {value:.2%}" for column, value in scores.items()))


def tutorial() -> None:
    """T, the time of the published procedure, and the same run here."""
    show("T", command("benchmarks/tutorial_defense.py"))
    train("finetune", "--defense", "finetune")


def quick() -> None:
    """The default run on 1,000 images."""
    train("quick", "--limit", 1000)


def default() -> None:
    """PGD training at eps 0.1."""
    train("default", "--defense", "pgd")


def together() -> None:
    """The default defenses and mixed batches, in one closing table."""
    train("together", "--defense", "finetune", "mixed", "pgd")


def wide() -> None:
    """PGD training at eps 0.3."""
    train("wide", "--defense", "pgd", "--eps", 0.3)


def proved() -> None:
    """Interval training at eps 0.3."""
    train("proved", "--defense", "ibp", "--eps", 0.3)


def fashion() -> None:
    """The same defaults on Fashion-MNIST."""
    train("fashion", "--defense", "pgd", "--data", FASHION)


def colour() -> None:
    """And on digits in colour."""
    train("colour", "--defense", "pgd", "--data", colour_digits(), "--eps", "8/255")


if __name__ == "__main__":
    run_named(tutorial, quick, default, together, wide, proved, fashion, colour)
