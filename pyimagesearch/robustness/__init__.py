"""Measuring how much of a classifier's accuracy survives attack."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from ..budget import Budget
from ..classifier import Classifier
from ..datasets.splits import Split
from ..errors import InputError
from . import trust
from .cascade import ATTACKS, Chunk
from .data import data_for, split_for
from .proofs import is_provable, proved
from .report import Report, Result
from .selection import rows_to_attack, sample_to_check

__all__ = ["check", "data_for", "evaluate"]

_SAMPLES = 8  # examples for a picture


def evaluate(
    classifier: Classifier,
    data: Any,
    eps: float | Sequence[float] = 0.1,
    *,
    norm: str = "linf",
    attacks: Sequence[str] | None = None,
    source: Classifier | None = None,
    limit: int | None = None,
    keep_adversarial: bool = False,
    checks: bool = True,
    proofs: bool = True,
    progress: bool = False,
    seed: int = 0,
) -> Report:
    """The share of `data` that is classified rightly under every attack.

    data: `(images, labels)`, a batched `tf.data.Dataset` of them, or what `--data` takes.
    eps, norm: the largest change, or several, measured in "linf" or "l2".
    attacks: names from `cascade.ATTACKS`; by default all that the model allows.
    source: make the examples on this model instead.
    limit, seed: use a fair sample of this many images; the seed also draws the random starts.
    keep_adversarial: put an example for every image in the report.
    checks: leave out images seen in training, and raise InputError where the figure would be wrong.
    proofs, progress: prove what can be proved; show a bar on a terminal.
    """
    if not isinstance(classifier, Classifier):
        raise InputError("give the model as Classifier(model, ...), which says how it is fed")
    whole, given = split_for(classifier, data), np.ravel(eps).tolist()
    budgets = [Budget(value, norm) for value in sorted(set(given))]
    if not (source or classifier).has_gradients:
        attacks = attacks or ["square"]
    names = _attack_names(attacks, transfer=source is not None)
    if not budgets:
        raise InputError("give at least one eps")
    warnings: list[str] = []
    if checks:
        chosen, passed_over = rows_to_attack(classifier, whole, limit, seed, warnings)
        warnings += check(classifier, whole, source, names)
    else:
        chosen, passed_over = whole.first_rows(limit or len(whole), seed), 0
    split = whole.select(chosen)
    provable = proofs and norm == "linf" and is_provable(classifier, split.shape)

    rng = np.random.default_rng(seed)
    left = np.zeros((len(budgets), len(names)))  # images standing after each attack
    robust, certain = np.zeros((2, len(budgets), len(split)), bool)
    correct = done = 0
    adversarial = np.empty((len(split), *split.shape), np.float32) if keep_adversarial else None
    samples: dict[int, np.ndarray] = {}
    work = len(split) * len(budgets) * sum(ATTACKS[name].cost for name in names)
    layout = "{l_bar}{bar}| {elapsed} so far, about {remaining} left"
    hidden = not progress or None  # None: hidden unless on a terminal

    with tqdm(total=work, bar_format=layout, smoothing=0, disable=hidden, leave=False) as bar:
        for images, labels in split.chunks():
            chunk = Chunk(classifier, source or classifier, images, labels, rng)
            rows = slice(done, done := done + len(labels))
            correct += chunk.standing.sum()
            for level, budget in enumerate(budgets):  # rising, so what is broken stays broken
                chunk.budget = budget
                if provable:
                    chunk.proved = chunk.standing & proved(classifier, images, labels, budget.eps)
                for stage, name in enumerate(names):
                    bar.set_description(f"eps {budget.eps:.3g}, {name}")
                    if budget.eps:
                        ATTACKS[name].run(chunk)
                    left[level, stage] += chunk.standing.sum()
                    bar.update(len(labels) * ATTACKS[name].cost)
                robust[level, rows], certain[level, rows] = chunk.standing, chunk.proved
                if budget.eps == given[-1]:
                    fooled = np.flatnonzero(chunk.margin == np.inf)[: _SAMPLES - len(samples)]
                    samples |= {int(rows.start + row): chunk.best[row].copy() for row in fooled}
                    if adversarial is not None:
                        adversarial[rows] = chunk.examples()

    results = {
        budget.eps: Result(
            budget.eps,
            dict(zip(names, (left[level] / done).tolist(), strict=True)),
            robust[level],
            certain[level] if provable else None,
            float(robust[level - 1].mean()) if level and budgets[level - 1].eps else None,
        )
        for level, budget in enumerate(budgets)
    }
    warnings += [text for result in results.values() for text in trust.check_square(result)]
    in_order = [results[value] for value in given]
    clean = float(correct / done)
    return Report(done, clean, norm, in_order, warnings, samples, adversarial, chosen, passed_over)


def _attack_names(wanted: Sequence[str] | None, transfer: bool) -> list[str]:
    offered = [name for name, stage in ATTACKS.items() if stage.transfers or not transfer]
    if unknown := [name for name in wanted or () if name not in offered]:
        where = " with a source model" if transfer else ""
        raise InputError(f"there is no attack {unknown[0]!r}{where}; use {', '.join(offered)}")
    return [name for name in offered if name in (wanted or offered)]


def check(
    classifier: Classifier,
    split: Split,
    source: Classifier | None = None,
    attacks: Sequence[str] = tuple(ATTACKS),
) -> list[str]:
    """Raise where a figure for this model and data would be wrong. Returns the warnings."""
    sample, needs_gradients = sample_to_check(classifier, split), [*attacks] != ["square"]
    warnings = trust.check_model(classifier, sample, needs_gradients and not source)
    if source:
        try:
            warnings += trust.check_model(source, sample, needs_gradients)
        except InputError as error:
            raise InputError(f"source model: {error}") from None
    classes = classifier.logits(sample.read(np.arange(1))).shape[1]
    return warnings + trust.check_attacks([*attacks], classes, transfer=source is not None)
