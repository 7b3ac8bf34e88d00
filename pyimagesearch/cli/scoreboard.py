"""The training script's closing table: every model under old and fresh attacks."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path

import keras
import numpy as np

from .. import attacks
from ..classifier import Classifier
from ..datasets.splits import Split
from ..errors import InputError
from ..robustness import check, evaluate
from ..robustness.checks import OnlyGuesses
from .figures import captioned, draw_grid

SAMPLE = 1000  # images for the full cascade
COLUMNS = {
    "clean": "clean",
    "old_fgsm": "old FGSM",
    "fresh_fgsm": "fresh FGSM",
    "fresh_pgd": "fresh PGD",
    "all_attacks": "all attacks",
    "proved": "proved",
}
LEGEND = """\
old FGSM: made on the undefended model. fresh: made on the model in that row.
fresh PGD: FGSM, then up to 40 steps of PGD. all attacks: APGD and Square as well."""
_ESTIMATE = f"A range is an estimate: the 95% interval from a sample of up to {SAMPLE:,} images."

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
    in_doubt = fresh.robust if fresh.proved is None else fresh.robust & ~fresh.proved
    doubtful = np.flatnonzero(in_doubt)
    share = low = high = 1.0  # of those, that stand
    if len(doubtful):
        count = max(round(SAMPLE * in_doubt.mean()), SAMPLE // 10)
        result = run(test.select(doubtful).hold_out(count, seed)[1], progress=progress).results[0]
        share = result.robust_accuracy
        low, high = result.interval if count < len(doubtful) else (share, share)
    proofs = 0 if fresh.proved is None else int(fresh.proved.sum())
    shares = {"all_attacks": share, "all_attacks_low": low, "all_attacks_high": high}
    return {
        "clean": old.clean_accuracy,
        "old_fgsm": old.results[0].robust_accuracy,
        "fresh_fgsm": fresh.after["fgsm"],
        "fresh_pgd": fresh.after["pgd"],
        **{key: (proofs + part * len(doubtful)) / len(test) for key, part in shares.items()},
        "proved": proofs / len(test),
    }


def objection(model: keras.Model, test: Split) -> str | None:
    """Why the evaluation command would refuse this model on this data, if it would."""
    try:
        check(Classifier(model, (0, 1)), test)
    except OnlyGuesses:
        return "it is no better than guessing"
    except InputError as error:
        return str(error).partition(";")[0]
    return None


def table(scores: Mapping[str, Scores]) -> str:
    """With its legend."""
    any_proof = any(row["proved"] >= 0.01 for row in scores.values())
    columns = [key for key in COLUMNS if key != "proved" or any_proof]
    lines = ["model".ljust(10) + "".join(f"{COLUMNS[key]:>13}" for key in columns)]
    for name, row in scores.items():
        lines.append(name.ljust(10) + "".join(f"{_cell(row, key):>13}" for key in columns))
    return "\n".join([*lines, "", LEGEND, *[_ESTIMATE] * any(map(_is_estimate, scores.values()))])


def _is_estimate(row: Scores) -> bool:
    return row["all_attacks_low"] < row["all_attacks_high"]


def _cell(row: Scores, column: str) -> str:
    if column == "all_attacks" and _is_estimate(row):
        return f"{100 * row['all_attacks_low']:.1f}-{row['all_attacks_high']:.1%}"
    return f"{row[column]:.2%}"


def best_model(scores: Mapping[str, Scores], unfit: Collection[str]) -> str | None:
    """The most robust, if it keeps a fair part of the accuracy that the task allows."""
    needed = 0.4 * max(row["clean"] for row in scores.values())
    fit = [name for name in scores if name not in unfit and scores[name]["all_attacks"] > needed]
    return max(fit, key=lambda name: scores[name]["all_attacks"], default=None)


def verdict(scores: Mapping[str, Scores], unfit: Collection[str], folder: Path) -> str:
    """What the table means, in one sentence."""
    if best := best_model(scores, unfit):
        return (
            f"Only fresh attacks test a defense: use {folder / best}.keras, which keeps "
            f"{_cell(scores[best], 'all_attacks')} under all of them."
        )
    tried = {"pgd", "ibp"} & {*scores, *unfit}
    remedy = "a smaller --eps, more --epochs or more data" if tried else "--defense pgd"
    return f"No model here holds under fresh attacks, so try {remedy}."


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
