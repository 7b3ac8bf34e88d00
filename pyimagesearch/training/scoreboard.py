"""The training script's closing table: every model under old and fresh attacks."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import keras
import numpy as np

from .. import attacks
from ..classifier import Classifier
from ..figures import captioned, draw_grid
from ..robustness import evaluate
from ..splits import Split

SAMPLE = 1000  # images for the full cascade
COLUMNS = {
    "clean": "clean",
    "old_fgsm": "old FGSM",
    "fresh_fgsm": "fresh FGSM",
    "fresh_pgd": "fresh PGD",
    "all_attacks": "all attacks",
    "proved": "proved",
}
LEGEND = f"""\
old FGSM: made on the undefended model. fresh: made on the model in that row.
fresh PGD: FGSM, then up to 40 steps of PGD.
all attacks: APGD and Square as well, estimated from up to {SAMPLE:,} images."""

Scores = dict[str, float]


def loss_and_accuracy(model: keras.Model, split: Split) -> tuple[float, float]:
    """What the tutorial prints from `model.evaluate`."""
    classifier = Classifier(model, (0, 1))
    logits = np.concatenate([classifier.logits(images) for images, _ in split.chunks()])
    losses = np.logaddexp.reduce(logits, axis=1) - logits[np.arange(len(split)), split.labels]
    return float(losses.mean()), float(np.mean(logits.argmax(axis=1) == split.labels))


def score(
    model: keras.Model, undefended: keras.Model, test: Split, eps: float, seed: int, progress: bool
) -> Scores:
    """One row. The checks are off, since a collapsed model belongs in the table too."""
    run = partial(evaluate, Classifier(model, (0, 1)), eps=eps, checks=False, seed=seed)
    old = run(test, attacks=["fgsm"], source=Classifier(undefended, (0, 1)))
    fresh = run(test, attacks=["fgsm", "pgd"], progress=progress).results[0]

    # To save time, the whole cascade meets only a sample of the images still in doubt.
    proved = fresh.proved_accuracy or 0.0
    in_doubt = fresh.robust if fresh.proved is None else fresh.robust & ~fresh.proved
    standing = float(in_doubt.mean())
    if standing:
        count = max(round(SAMPLE * standing), SAMPLE // 10)
        sample = test.select(np.flatnonzero(in_doubt)).hold_out(count, seed)[1]
        standing *= run(sample, progress=progress).results[0].robust_accuracy
    return {
        "clean": old.clean_accuracy,
        "old_fgsm": old.results[0].robust_accuracy,
        "fresh_fgsm": fresh.after["fgsm"],
        "fresh_pgd": fresh.after["pgd"],
        "all_attacks": proved + standing,
        "proved": proved,
    }


def table(scores: Mapping[str, Scores]) -> str:
    any_proof = any(row["proved"] >= 0.01 for row in scores.values())
    columns = [key for key in COLUMNS if key != "proved" or any_proof]
    lines = ["model".ljust(10) + "".join(f"{COLUMNS[key]:>13}" for key in columns)]
    for name, row in scores.items():
        lines.append(name.ljust(10) + "".join(f"{row[key]:>13.2%}" for key in columns))
    return "\n".join(lines)


def best_model(scores: Mapping[str, Scores]) -> str | None:
    """The most robust, if it keeps a fair part of the accuracy that the task allows."""
    name = max(scores, key=lambda name: scores[name]["all_attacks"])
    attainable = max(row["clean"] for row in scores.values())
    return name if scores[name]["all_attacks"] > 0.4 * attainable else None


def verdict(scores: Mapping[str, Scores], folder: Path) -> str:
    """What the table means, in one sentence."""
    if best := best_model(scores):
        return (
            f"Only fresh attacks test a defense: use {folder / best}.keras, which keeps "
            f"{scores[best]['all_attacks']:.1%} under all of them."
        )
    most = max(row["all_attacks"] for row in scores.values())
    remedy = "a smaller --eps or more data" if {"pgd", "ibp"} & {*scores} else "--defense pgd"
    return f"No model here holds: fresh attacks leave at most {most:.1%} right, so try {remedy}."


def draw(
    path: Path, models: Mapping[str, keras.Model], test: Split, eps: float, names: Sequence[str]
) -> None:
    """Ten test images, clean and under the table's attacks, with each model's answers."""
    clean, labels = next(test.first(10).chunks())
    judges = {name: Classifier(model, (0, 1)) for name, model in models.items()}
    old = attacks.fgsm(judges["undefended"], clean, labels, eps).images
    shown = [("undefended", "clean", clean)]
    for name, judge in judges.items():
        fresh = attacks.pgd(judge, clean, labels, eps).images
        shown += [(name, "old FGSM", old), (name, "fresh PGD", fresh)]
    rows = {
        f"{name}\n{attack}": captioned(images, judges[name].predict(images), labels, names)
        for name, attack, images in shown
    }
    draw_grid(path, rows)
