"""Measuring how much of a classifier's accuracy survives attack."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..budget import Budget
from ..classifier import Classifier
from ..datasets.names import readable
from ..datasets.splits import Split
from ..errors import InputError
from . import trust
from .baseline import check_images, check_settings, compare, read_baseline
from .cascade import attack_names
from .data import data_for, split_for
from .findings import Plan, attack_all, images_of, results_of
from .proofs import is_provable
from .provenance import describe_run, image_ids
from .report import Report
from .selection import rows_to_attack, sample_to_check

__all__ = ["check", "data_for", "evaluate"]

EPS = 0.1


def evaluate(
    classifier: Classifier,
    data: Any,
    eps: float | Sequence[float] | None = None,
    *,
    norm: str = "linf",
    smallest: bool = False,
    attacks: Sequence[str] | None = None,
    source: Classifier | None = None,
    baseline: Any = None,
    limit: int | None = None,
    keep_adversarial: bool = False,
    checks: bool = True,
    proofs: bool = True,
    progress: bool = False,
    seed: int = 0,
) -> Report:
    """The share of `data` that is classified rightly under every attack, and what became of each.

    data: `(images, labels)`, a batched `tf.data.Dataset` of them, or what `--data` takes.
    eps, norm: the largest change, or several, measured in "linf" or "l2". By default 0.1.
    smallest: find each image's smallest breaking change. It needs no eps, and has no default.
    attacks: names from `cascade.ATTACKS`; by default all that the model allows.
    source: make the examples on this model instead.
    baseline: an earlier `Report` on the same data, or its JSON file, to compare with.
    limit, seed: use a fair sample of this many images; the seed also draws the random starts.
    keep_adversarial: put an example for every image in the report.
    checks: leave out images seen in training, and raise InputError where the figure would be wrong.
    proofs, progress: prove what can be proved; show a bar on a terminal.
    """
    if not isinstance(classifier, Classifier):
        raise InputError("give the model as Classifier(model, ...), which says how it is fed")
    attacks = [attacks] if isinstance(attacks, str) else attacks
    given = check_request(eps, norm, smallest, attacks, transfer=source is not None)
    if not (source or classifier).has_gradients:
        attacks = attacks or ["square"]
    names = _attack_names(attacks, transfer=source is not None)
    if earlier := baseline and read_baseline(baseline):
        check_settings(earlier, norm, given, smallest)

    whole, warnings = split_for(classifier, data), list[str]()
    if checks:
        rows, passed_over = rows_to_attack(classifier, whole, limit, seed, warnings)
        warnings += check(classifier, whole, source, names, runs_cascade=bool(given))
    else:
        rows, passed_over = whole.first_rows(limit or len(whole), seed), 0
    split = whole.select(rows)
    ids = image_ids(split)
    if earlier:
        check_images(earlier, ids, split.labels)

    proofs = proofs and (norm == "linf" or smallest) and is_provable(classifier, split.shape)
    plan = Plan(given, norm, names, smallest, proofs)
    examples = np.empty((len(split), *split.shape), np.float32) if keep_adversarial else None
    findings, weakest = attack_all(
        classifier, source or classifier, split, plan, seed, examples, progress
    )
    results = results_of(findings, split.labels, plan)
    report = Report(
        norm=norm,
        results=results,
        per_image=images_of(findings, split, rows, ids, results),
        names=tuple(map(readable, classifier.names or split.names)),
        smallest=smallest,
        warnings=warnings + [text for result in results for text in trust.check_square(result)],
        run=describe_run(classifier, source, split, ids, plan.all_attacks, seed),
        seen_in_training=passed_over,
        weakest=weakest,
        adversarial=examples,
    )
    if smallest and names != ["square"]:
        report.warnings += trust.check_smallest(findings.found_by)
    if earlier:
        report.comparisons, doubts = compare(earlier, read_baseline(report))
        report.warnings += doubts
    return report


def check_request(
    eps: Any, norm: str, smallest: bool, attacks: Sequence[str] | None, transfer: bool
) -> list[float]:
    """Refuse settings that do not go together. Returns the eps to measure at."""
    if smallest and transfer:
        raise InputError("--smallest attacks the model itself; leave out --source-model")
    if smallest and attacks and {*attacks} != {"square"}:
        raise InputError("--smallest has its own attacks; leave out --attacks, or give only square")
    if eps is None and not smallest and norm == "l2":
        raise InputError("--norm l2 has no default eps; give --smallest, or --eps 1.5 for digits")
    Budget(0, norm)
    if np.ravel([] if eps is None else eps).dtype.kind not in "fiu":
        raise InputError(f"eps is a number or a list of them, such as 8 / 255, not {eps!r}")
    default = [] if smallest else [EPS]
    given = [Budget(value, norm).eps for value in (default if eps is None else np.ravel(eps))]
    if not given and not smallest:
        raise InputError("give at least one eps")
    return given


def _attack_names(wanted: Sequence[str] | None, transfer: bool) -> list[str]:
    offered = attack_names(transfer)
    if unknown := [name for name in wanted or () if name not in offered]:
        where = f"with{'out' * (not transfer)} a source model"
        raise InputError(f"there is no attack {unknown[0]!r} {where}; use {', '.join(offered)}")
    return [name for name in offered if name in (wanted or offered)]


def check(
    classifier: Classifier,
    split: Split,
    source: Classifier | None = None,
    attacks: Sequence[str] = tuple(attack_names(with_source=False)),
    runs_cascade: bool = True,
) -> list[str]:
    """Raise where a figure for this model and data would be wrong. Returns the warnings."""
    sample, needs_gradients = sample_to_check(classifier, split), [*attacks] != ["square"]
    warnings = trust.check_model(classifier, sample, needs_gradients and not source)
    classes = classifier.logits(sample.read(np.arange(1))).shape[1]
    if source:
        try:
            if source.logits(sample.read(np.arange(1))).shape[1] != classes:
                raise InputError(f"it needs the same {classes} classes as the model")
            found = trust.check_model(source, sample, needs_gradients)
        except InputError as error:
            raise InputError(f"source model: {error}") from None
        warnings += [f"source model: {warning}" for warning in found]
    if needs_gradients and not runs_cascade:
        return warnings
    return warnings + trust.check_attacks([*attacks], classes, transfer=source is not None)
