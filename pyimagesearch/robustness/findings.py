"""Taking the images through the attacks, a chunk at a time, and noting what became of each."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from ..budget import Budget, is_within
from ..classifier import Classifier
from ..datasets.splits import Split
from . import gallery, smallest
from .cascade import ATTACKS, Chunk
from .proofs import proved, proved_distances
from .report import ImageResult, Result

_BAR = "{l_bar}{bar}| {elapsed} so far, about {remaining} left"


@dataclass(frozen=True)
class Plan:
    eps: list[float]  # as given
    norm: str
    attacks: list[str]  # of the cascade
    smallest: bool
    proofs: bool  # whether to make them

    @property
    def levels(self) -> list[float]:
        """Rising, so that what is broken stays broken."""
        return sorted({*self.eps})

    @property
    def all_attacks(self) -> list[str]:
        return self.attacks * bool(self.eps) + ["smallest"] * self.smallest


class Findings(NamedTuple):
    """Arrays with a row for each image."""

    predictions: np.ndarray
    standing: np.ndarray  # (n, levels, attacks): after each attack of the cascade
    proved: np.ndarray  # (n, levels)
    became: np.ndarray
    found_by: np.ndarray
    distances: np.ndarray
    proved_distances: np.ndarray


def attack_all(
    classifier: Classifier,
    attacked: Classifier,
    split: Split,
    plan: Plan,
    seed: int,
    adversarial: np.ndarray | None,
    progress: bool,
) -> tuple[Findings, list[gallery.Example]]:
    """The examples are made on `attacked`, and any `adversarial` is filled with them."""
    rng, parts, weakest, done = np.random.default_rng(seed), [], list[gallery.Example](), 0
    cost = len(plan.levels) * sum(ATTACKS[name].cost for name in plan.attacks)
    work = len(split) * (cost + smallest.COST * plan.smallest)
    hidden = not progress or None  # None: hidden unless on a terminal
    with tqdm(total=work, bar_format=_BAR, smoothing=0, disable=hidden, leave=False) as bar:
        for images, labels in split.chunks():
            chunk = Chunk(classifier, attacked, images, labels, rng, Budget(0, plan.norm))
            findings, examples = _attack_chunk(chunk, plan, bar)
            parts.append(findings)
            if adversarial is not None:
                adversarial[done : done + len(labels)] = examples
            # At a given eps, distances tie. The image that the model was less sure of is weaker.
            ranks = zip(findings.distances.round(6), -chunk.clean_margin, strict=True)
            broken = [
                gallery.Example(rank, done + row, labels[row], images[row], chunk.best[row])
                for row, rank in enumerate(ranks)
                if findings.found_by[row]
            ]
            weakest, done = gallery.weakest(weakest + broken), done + len(labels)
    return Findings(*map(np.concatenate, zip(*parts, strict=True))), weakest


def _attack_chunk(chunk: Chunk, plan: Plan, bar: tqdm) -> tuple[Findings, np.ndarray]:
    classifier, clean, labels, count = chunk.classifier, chunk.clean, chunk.labels, len(chunk.clean)
    standing = np.zeros((count, len(plan.levels), len(plan.attacks)), bool)
    certain, examples = np.zeros((count, len(plan.levels)), bool), clean
    for level, eps in enumerate(plan.levels):
        chunk.budget = Budget(eps, plan.norm)
        if plan.proofs and plan.norm == "linf":
            chunk.proved = chunk.standing & proved(classifier, clean, labels, eps)
        for stage, name in enumerate(plan.attacks):
            bar.set_description(f"eps {eps:.3g}, {name}")
            if eps:
                chunk.meet(name)
            standing[:, level, stage] = chunk.standing
            bar.update(count * ATTACKS[name].cost)
        certain[:, level] = chunk.proved
        if eps == plan.eps[-1]:
            examples = chunk.examples()

    bounds = np.full(count, np.nan)
    if plan.smallest:
        bar.set_description("smallest changes")
        smallest.shrink(chunk, plan.attacks != ["square"], lambda cost: bar.update(count * cost))
        examples = chunk.examples()
        if plan.proofs:  # an L2 ball lies inside the L-infinity ball of the same radius
            bounds = proved_distances(classifier, clean, labels, chunk.distances())
    outcome = chunk.answers, chunk.found_by, chunk.distances(), bounds
    return Findings(chunk.predictions, standing, certain, *outcome), examples


def results_of(findings: Findings, labels: np.ndarray, plan: Plan) -> list[Result]:
    """One for each eps, as they were given."""
    right, results = int(np.sum(findings.predictions == labels)), dict[float, Result]()
    smaller = None
    for level, eps in enumerate(plan.levels):
        robust = findings.standing[:, level, -1]
        after = dict(zip(plan.attacks, findings.standing[:, level].mean(0).tolist(), strict=True))
        if plan.smallest:
            robust = robust & ~is_within(findings.distances, eps)
            after["smallest"] = float(robust.mean())
        certain = findings.proved[:, level] if plan.proofs and plan.norm == "linf" else None
        success = 1 - int(robust.sum()) / right if right else None
        results[eps] = Result(eps, after, robust, certain, smaller, success)
        smaller = after[plan.attacks[-1]] if eps else None
    return [results[eps] for eps in plan.eps]


def images_of(
    findings: Findings, split: Split, rows: np.ndarray, ids: list[str], results: list[Result]
) -> list[ImageResult]:
    def numbers(values: np.ndarray) -> list[Any]:
        return [value if np.isfinite(value) else None for value in values.tolist()]

    columns = (
        [None] * len(split) if split.files is None else map(str, split.files),
        split.labels.tolist(),
        findings.predictions.tolist(),
        [int(x) if by else None for x, by in zip(findings.became, findings.found_by, strict=True)],
        findings.found_by,
        numbers(findings.distances),
        numbers(findings.proved_distances),
        rows.tolist(),
        ids,
        np.array([r.robust for r in results], bool).reshape(-1, len(split)).T.tolist(),
    )
    return [ImageResult(*values) for values in zip(*columns, strict=True)]
