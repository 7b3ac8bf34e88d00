"""The attacks of an evaluation, cheapest first, and how their effort is shared among images."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import attacks, losses
from ..attacks.goals import measure_margin
from ..attacks.transfer import transfer
from ..budget import Budget, per_image
from ..classifier import Classifier
from ..classifier.work import products_per_image

_RIVALS = 9  # wrong classes to aim at, as in AutoAttack
_NEAREST_RIVALS = 3  # those that get the minimum-norm attack's long runs
# Where images come cheap, a wave has at least this many values or products, and so many images.
_WAVE_VALUES, _WAVE_PRODUCTS, _SMALLEST_WAVE = 200_000, 50_000_000, (2, 16)

# A short run on every image finds the easy ones, and ranks the rest. Long runs, as long as
# AutoAttack's, then go to a first wave of the closest: this share of those that stand.
_SHORT, _SCOUT, _BRIEF, _LONG = 15, 10, 30, 100  # steps
_FEW, _PROBING, _REFINING, _MANY = 30, 300, 1000, 5000  # queries
_WAVES = {"apgd": 0.08, "scout": 0.15, "best": 0.05, "all": 0.02, "min-norm": 0.05}
_WAVES |= {"refine": 0.06, "square": 0.016}

# On a large image or model a long run takes seconds, and adds only a few hundredths of the way to
# the boundary. So it is made only where the short run came near.
_LARGE_IMAGE, _LARGE_MODEL = 25_000, 100_000_000  # values; products for an image
_NEAR, _HALFWAY = 0.8, 0.5  # shares of that way
_RIVALLING = 0.25  # of the gradients' progress: where Square gets that far, they may mislead

# A small model's gradients may mislead if Square adds this share of the way to their best points.
_IMPROVEMENT = 0.02


@dataclass
class Chunk:
    """A chunk of images, and the most that any attack has done to each."""

    classifier: Classifier  # the judge
    attacked: Classifier  # whose gradients are followed: the same, or a source model
    clean: np.ndarray
    labels: np.ndarray
    rng: np.random.Generator
    budget: Budget

    def __post_init__(self) -> None:
        self.best = self.clean.copy()
        no_targets = np.full_like(self.labels, losses.NO_TARGET)
        self.margin = measure_margin(self.classifier, self.clean, self.labels, no_targets)
        self.clean_margin = self.margin.copy()
        values = self.clean[0].size
        products = products_per_image(self.attacked, self.clean.shape[1:])
        self.is_large = values > _LARGE_IMAGE or products > _LARGE_MODEL
        cheap = 0 if self.is_large else min(_WAVE_VALUES / values, _WAVE_PRODUCTS / (products + 1))
        self.smallest_wave = int(np.clip(cheap, *_SMALLEST_WAVE))
        self.predictions = self.classifier.predict(self.clean)
        self.standing, self.answers = self.predictions == self.labels, self.predictions.copy()
        self.found_by = np.full(len(self.labels), None)  # the attack that made each example
        self.proved = np.zeros_like(self.standing)
        self.has_begun = False  # until then, the margins say little about what is close

    def open_rows(self) -> np.ndarray:
        """The images that may yet break, the closest first."""
        rows = np.flatnonzero(self.standing & ~self.proved)
        return rows[np.argsort(-self.margin[rows], kind="stable")]

    def rivals(self) -> np.ndarray:
        """(n, up to `_RIVALS`): each image's likeliest wrong classes."""
        ranked = np.argsort(-self.classifier.logits(self.clean), axis=1)
        return ranked[ranked != self.labels[:, None]].reshape(len(ranked), -1)[:, :_RIVALS]

    def has_come(self, share: Any, rows: np.ndarray, margins: np.ndarray) -> np.ndarray:
        """Which `margins` of these rows are that `share` of the way. If it is cheap, all count."""
        return (margins >= (1 - share) * self.clean_margin[rows]) | (not self.is_large)

    def examples(self) -> np.ndarray:
        """The adversary for each broken image, and the clean image for the others."""
        return np.where(per_image(self.standing, self.clean), self.clean, self.best)

    def distances(self) -> np.ndarray:
        """Of those examples. Infinite for an image that stands."""
        return np.where(self.standing, np.inf, self.budget.distance(self.clean, self.best))

    def meet(self, name: str) -> None:
        """One stage of `ATTACKS`."""
        stood = self.standing.copy()
        ATTACKS[name].run(self)
        self.found_by[stood & ~self.standing] = name

    def run(
        self, attack: Callable[..., attacks.Found], rows: np.ndarray, **options: Any
    ) -> np.ndarray:
        """Attack these rows, which may repeat, and keep what is better. Returns the margins."""
        if not len(rows):
            return np.zeros(0)
        if attack not in (attacks.fgsm, _nearest):
            options["seed"] = self.rng
        clean, labels, budget = self.clean[rows], self.labels[rows], self.budget
        found = attack(self.attacked, clean, labels, budget.eps, norm=budget.norm, **options)

        # An attack's word is not enough: the unmodified model and the budget decide.
        answers = self.classifier.predict(found.images)
        broken = budget.allows(clean, found.images) & (answers != labels)
        margins = np.where(broken, np.inf, np.minimum(found.margin, 0))
        for index in np.flatnonzero(margins > self.margin[rows]):
            if margins[index] > self.margin[row := rows[index]]:
                self.best[row], self.margin[row] = found.images[index], margins[index]
                self.answers[row] = answers[index]
        self.standing[rows[broken]] = False
        self.has_begun = True
        return margins

    def in_waves(
        self,
        share: float,
        work: Callable[[np.ndarray], object],
        among: np.ndarray,
        doubling: bool = False,
    ) -> None:
        """Work on the closest `share` of the images, and on the next, while they keep breaking.

        It ends with a wave whose further half all stand. With `doubling`, for images that break
        wherever they rank, a wave is as large as all before it, and all of it has to stand.
        """
        rows = self.open_rows()
        rows = rows[np.isin(rows, among)]
        size = max(math.ceil(share * self.standing.sum()), self.smallest_wave)
        done = 0
        while len(wave := rows[done : done + size]):
            work(wave)
            if self.standing[wave if doubling else wave[size // 2 :]].all():
                break
            done += size
            size = done if doubling else size


def _fgsm(chunk: Chunk) -> None:
    chunk.run(attacks.fgsm, chunk.open_rows())


def _pgd(chunk: Chunk) -> None:
    # Examples that only just fool their source model seldom carry over.
    chunk.run(attacks.pgd, chunk.open_rows(), stop_early=chunk.attacked is chunk.classifier)


def _transfer(chunk: Chunk) -> None:
    chunk.run(transfer, chunk.open_rows())


def _apgd(chunk: Chunk, **options: Any) -> None:
    rows = chunk.open_rows()
    near = rows[chunk.has_come(_NEAR, rows, chunk.run(attacks.apgd, rows, steps=_SHORT, **options))]
    chunk.in_waves(_WAVES["apgd"], partial(chunk.run, attacks.apgd, steps=_LONG, **options), near)


def _apgd_targeted(chunk: Chunk) -> None:
    """A short run at each rival class, then long runs at each image's most promising ones."""
    rivals = chunk.rivals()
    promise, every = np.full(rivals.shape, -np.inf), np.arange(rivals.shape[1])

    def aim(rows: np.ndarray, ranks: np.ndarray, steps: int) -> np.ndarray:
        """`ranks` picks some of the rivals, for all rows or for each."""
        rows, ranks = (x.ravel() for x in np.broadcast_arrays(rows[:, None], ranks))
        if steps == _LONG:
            near = chunk.has_come(_NEAR, rows, promise[rows, ranks])
            rows, ranks = rows[near], ranks[near]
        options = {"targets": rivals[rows, ranks], "any_wrong": True, "loss": losses.dlr}
        return chunk.run(attacks.apgd, rows, steps=steps, **options)

    def scout(rows: np.ndarray) -> None:
        promise[rows] = aim(rows, every, _SCOUT).reshape(len(rows), -1)

    def press(rows: np.ndarray) -> None:
        order = np.argsort(-promise[rows], axis=1, kind="stable")
        aim(rows, np.hstack([order[:, :1], order[:, :2]]), _LONG)  # the best one twice

    rows, share = chunk.open_rows(), 1.0
    if chunk.has_begun:
        rows, share = rows[chunk.has_come(_HALFWAY, rows, chunk.margin[rows])], _WAVES["scout"]
    chunk.in_waves(share, scout, rows)
    chunk.in_waves(_WAVES["best"], press, rows)
    if not chunk.is_large:
        chunk.in_waves(_WAVES["all"], lambda rows: aim(rows, every, _LONG), rows)


def _min_norm(chunk: Chunk) -> None:
    """Where the gradient is rough, a change that grows from nothing finds what APGD misses."""
    likely, unlikely = np.hsplit(chunk.rivals(), [_NEAREST_RIVALS])

    def aim(rows: np.ndarray, rivals: np.ndarray, steps: int) -> None:
        chunk.run(_nearest, rows.repeat(rivals.shape[1]), rivals=rivals[rows].ravel(), steps=steps)

    def work(rows: np.ndarray) -> None:
        aim(rows, likely, _LONG)
        if not chunk.standing[rows].all():
            aim(rows[chunk.standing[rows]], unlikely, _BRIEF)

    rows = chunk.open_rows()
    if chunk.has_begun:
        rows = rows[chunk.has_come(_NEAR, rows, chunk.margin[rows])]
    chunk.in_waves(_WAVES["min-norm"] if chunk.has_begun else 1, work, rows, doubling=True)


def _nearest(
    classifier: Classifier, clean: np.ndarray, labels: np.ndarray, eps: float, norm: str, **how: Any
) -> attacks.Found:
    """The nearest examples, cut down to the budget."""
    found = attacks.min_norm(classifier, clean, labels, norm=norm, **how)
    x = Budget(eps, norm).project(clean, found.images)
    return attacks.Found(
        x, measure_margin(classifier, x, labels, np.full_like(labels, losses.NO_TARGET))
    )


def _square(chunk: Chunk) -> None:
    """A short search on every image shows up misleading gradients; close images get long ones."""

    def refine(rows: np.ndarray) -> None:  # finds the few pixels that a gradient cannot see
        chunk.run(attacks.square, rows, queries=_REFINING, start=chunk.best[rows])

    rows = chunk.open_rows()
    before = chunk.margin[rows]
    progress = 1 - before / np.minimum(chunk.clean_margin[rows], -1e-30)
    margins = chunk.run(attacks.square, rows, queries=_FEW)
    if (margins < before).all() and not (chunk.is_large or _can_be_improved(chunk)):
        return
    rows = rows[chunk.has_come(_RIVALLING * progress, rows, margins)]
    chunk.in_waves(_WAVES["refine"], refine, rows)
    chunk.in_waves(_WAVES["square"], partial(chunk.run, attacks.square, queries=_MANY), rows)


def _can_be_improved(chunk: Chunk) -> bool:
    """Whether Square adds to the closest images' best points. Sound gradients leave it little."""
    rows = chunk.open_rows()[: chunk.smallest_wave]
    before = chunk.margin[rows]
    margins = chunk.run(attacks.square, rows, queries=_PROBING, start=chunk.best[rows])
    return bool((margins - before > _IMPROVEMENT * -chunk.clean_margin[rows]).any())


class Stage(NamedTuple):
    run: Callable[[Chunk], None]
    cost: int  # its rough share of the time, for the progress bar
    transfers: bool = False  # whether it runs with a source model
    direct: bool = True  # and without one


# In the order in which they run. An attack that is added here is in every command and report.
ATTACKS = {
    "fgsm": Stage(_fgsm, 1, transfers=True),
    "pgd": Stage(_pgd, 5, transfers=True),
    "transfer": Stage(_transfer, 20, transfers=True, direct=False),
    "apgd-ce": Stage(partial(_apgd, loss=losses.cross_entropy), 10),
    "apgd-margin": Stage(partial(_apgd, loss=losses.margin), 10),
    "apgd-smooth": Stage(partial(_apgd, smooth=True), 14),
    "apgd-t": Stage(_apgd_targeted, 25),
    "min-norm": Stage(_min_norm, 12),
    "square": Stage(_square, 35),
}


def attack_names(with_source: bool) -> list[str]:
    return [name for name, x in ATTACKS.items() if (x.transfers if with_source else x.direct)]
