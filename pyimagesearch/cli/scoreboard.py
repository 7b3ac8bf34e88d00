"""The training script's closing table: every model under old and fresh attacks."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np

from .. import attacks
from ..budget import describe
from ..classifier import Classifier
from ..datasets.splits import Split
from ..defenses import DEFENSES
from ..errors import InputError
from ..files import write_json
from ..robustness import check, evaluate
from ..robustness.guessing import given_up
from ..robustness.trust import OnlyGuesses
from ..zoo.runs import DEFAULTS
from . import info
from .run import ImageResults, Run
from .run_folder import TUTORIAL_DEFENSES

REPORT_FORMAT = 1
_FAIR_PART = 0.4  # of the best clean accuracy: what a model must keep to be recommended
SAMPLE, _SMALLEST_SAMPLE = 1000, 100  # images for the full cascade
COLUMNS = {
    "clean": "clean",
    "old_fgsm": "old FGSM",
    "fresh_fgsm": "fresh FGSM",
    "fresh_pgd": "fresh PGD",
    "all_attacks": "all attacks",
    "proved": "proved",
}
LEGEND = """\
old FGSM: made on the first model. fresh: made on the model in that row.
fresh PGD: FGSM, then up to 40 steps of PGD. all attacks: APGD, min-norm and Square too."""
_ESTIMATE = f"A range is an estimate: the 95% interval from a sample of up to {SAMPLE:,} images."

Scores = dict[str, float]


def score_all(run: Run, test: Split, sample: int = SAMPLE) -> dict[str, Scores]:
    """Attack every model afresh, and print the table. The first model is the undefended one."""
    args, undefended = run.args, next(iter(run.models.values()))
    run.info("attacking each model afresh...")
    scores = {}
    for name, model in run.models.items():
        run.info(f"  {name}...")
        row = score(model, undefended, test, args.eps, args.seed, not args.quiet, sample)
        scores[name], run.per_image[name] = row
        if name != "original" and (reason := objection(model, run.data.test)):
            run.unfit[name] = reason
    info(f"accuracy on {len(test)} test images at eps {describe(args.eps)}:")
    print(f"\n{table(scores)}\n")
    for name, (answers, _) in run.per_image.items():
        classes = given_up(answers, test.labels)
        if classes and name in DEFENSES and name not in run.unfit:
            info(f"note: {name} never answers {', '.join(run.names[each] for each in classes)}")
    return scores


def recommend(run: Run, scores: Mapping[str, Scores]) -> str | None:
    for name, reason in run.unfit.items():
        info(f"do not use {name}: {reason}")
    if best := best_model(scores, run.unfit):
        info(
            f"Only fresh attacks test a defense: use {run.args.output_dir / best}.keras, which "
            f"keeps {cell(scores[best], 'all_attacks')} under all of them."
        )
    else:
        tried = {*run.args.defense} - {*TUTORIAL_DEFENSES}
        remedy = "a new run with less --eps, or more --epochs or data" if tried else "--defense pgd"
        info(f"No model here holds under fresh attacks, so try {remedy}.")
    return best


def save(run: Run, test: Split, scores: Mapping[str, Scores], best: str | None) -> None:
    """The report and the pictures."""
    from .figures import draw_training

    args, folder = run.args, run.args.output_dir
    report = {
        "format": REPORT_FORMAT,
        "settings": {name: getattr(args, name) for name in DEFAULTS},
        "test_images": len(test),
        "tutorial": run.tutorial,
        "table": scores,
        "unfit": run.unfit,
        "recommended": best and f"{best}.keras",
        "training": {name: asdict(history) for name, history in run.histories.items()},
    }
    write_json(folder / "report.json", report)
    if run.histories:
        draw_training(folder / "training.png", run.histories)
    draw(folder / "examples.png", run.models, test, args.eps, run.names)
    run.info(f"report.json, the pictures and any models are in {folder}")
    if run.train.names:
        run.info(f"to see class names in other commands, add --classes {folder / 'classes.txt'}")


def score(
    model: Classifier,
    undefended: Classifier,
    test: Split,
    eps: float,
    seed: int,
    progress: bool,
    sample: int = SAMPLE,
) -> tuple[Scores, ImageResults]:
    """One row. The checks are off, since a collapsed model belongs in the table too."""
    measure = partial(evaluate, model, eps=eps, checks=False, seed=seed)
    old = measure(test, attacks=["fgsm"], source=undefended, proofs=False)
    fresh = measure(test, attacks=["fgsm", "pgd"], progress=progress).results[0]

    # To save time, the whole cascade meets only a sample of the images still in doubt.
    in_doubt = fresh.robust if fresh.proved is None else fresh.robust & ~fresh.proved
    doubtful = np.flatnonzero(in_doubt)
    share = low = high = 1.0  # of those, that stand
    standing = fresh.robust.copy()
    if len(doubtful):
        count = max(round(sample * in_doubt.mean()), _SMALLEST_SAMPLE)
        drawn = np.sort(np.random.default_rng(seed).permutation(doubtful)[:count])
        (result,) = measure(test.select(drawn), proofs=False, progress=progress).results
        standing[drawn] = result.robust
        share = result.robust_accuracy
        low, high = result.interval if count < len(doubtful) else (share, share)
    proofs = 0 if fresh.proved is None else int(fresh.proved.sum())
    shares = {"all_attacks": share, "all_attacks_low": low, "all_attacks_high": high}
    answers = np.array([image.prediction for image in old.per_image])
    return {
        "clean": old.clean_accuracy,
        "old_fgsm": old.results[0].robust_accuracy,
        "fresh_fgsm": fresh.after["fgsm"],
        "fresh_pgd": fresh.after["pgd"],
        **{key: (proofs + part * len(doubtful)) / len(test) for key, part in shares.items()},
        "proved": proofs / len(test),
    }, ImageResults(answers, standing if low == high else None)


def objection(model: Classifier, test: Split) -> str | None:
    """Why the evaluation command would refuse this model on this data, if it would."""
    try:
        check(model, test)
    except OnlyGuesses:
        return "it is no better than guessing"
    except InputError as error:
        return error.cause
    return None


def table(scores: Mapping[str, Scores]) -> str:
    """With its legend."""
    any_proof = any(row["proved"] >= 0.01 for row in scores.values())
    columns = [key for key in COLUMNS if key != "proved" or any_proof]
    lines = ["model".ljust(10) + "".join(f"{COLUMNS[key]:>13}" for key in columns)]
    for name, row in scores.items():
        lines.append(name.ljust(10) + "".join(f"{cell(row, key):>13}" for key in columns))
    return "\n".join([*lines, "", LEGEND, *[_ESTIMATE] * any(map(_is_estimate, scores.values()))])


def _is_estimate(row: Scores) -> bool:
    return row["all_attacks_low"] < row["all_attacks_high"]


def cell(row: Scores, column: str) -> str:
    if column == "all_attacks" and _is_estimate(row):
        return f"{100 * row['all_attacks_low']:.1f}-{row['all_attacks_high']:.1%}"
    return f"{row[column]:.2%}"


def best_model(scores: Mapping[str, Scores], unfit: Collection[str]) -> str | None:
    """The most robust, if it keeps a fair part of the accuracy that the task allows."""
    needed = _FAIR_PART * max(row["clean"] for row in scores.values())
    fit = [name for name in scores if name not in unfit and scores[name]["all_attacks"] > needed]
    return max(fit, key=lambda name: scores[name]["all_attacks"], default=None)


def draw(
    path: Path, judges: Mapping[str, Classifier], test: Split, eps: float, names: Sequence[str]
) -> None:
    """Ten test images, clean and under the table's attacks, with each model's answers."""
    from .figures import captioned, draw_grid

    clean, labels = test.first(10).arrays()
    undefended = next(iter(judges))
    old = attacks.fgsm(judges[undefended], clean, labels, eps).images
    shown = []
    for name, judge in judges.items():
        fresh = attacks.pgd(judge, clean, labels, eps).images
        shown += [(name, "clean", clean), (name, "old FGSM", old), (name, "fresh PGD", fresh)]
    rows = {"true class": captioned(clean, labels, labels, names)} | {
        f"{name}\n{attack}": captioned(images, judges[name].predict(images), labels, names)
        for name, attack, images in shown
    }
    draw_grid(path, rows)
