"""The attacks of an evaluation, cheapest first, and how their effort is shared among images."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from .. import attacks, losses
from ..attacks.goals import lead
from ..budget import Budget, per_image
from ..classifier import Classifier

_RIVALS = 9  # wrong classes to aim at, as in AutoAttack


@dataclass
class Siege:
    """A chunk of images, and the most that any attack has done to each."""

    classifier: Classifier  # the judge
    attacked: Classifier  # whose gradients are followed: the same, or a source model
    clean: np.ndarray
    labels: np.ndarray
    rng: np.random.Generator
    budget: Budget = field(default_factory=lambda: Budget(0))

    def __post_init__(self) -> None:
        self.logits = self.classifier.logits(self.clean)
        self.best = self.clean.copy()
        self.lead = lead(self.logits, self.labels, np.full_like(self.labels, losses.NO_TARGET))
        self.standing = self.classifier.predict(self.clean) == self.labels
        self.proved = np.zeros_like(self.standing)
        self.has_begun = False  # until then, the leads say little about what is close

    def open_rows(self) -> np.ndarray:
        """The images that may yet break, the closest first."""
        rows = np.flatnonzero(self.standing & ~self.proved)
        return rows[np.argsort(-self.lead[rows], kind="stable")]

    def examples(self) -> np.ndarray:
        """The adversary for each broken image, and the clean image for the others."""
        return np.where(per_image(self.standing, self.clean), self.clean, self.best)

    def run(
        self, attack: Callable[..., attacks.Found], rows: np.ndarray, **options: Any
    ) -> np.ndarray:
        """Attack these rows, which may repeat, and keep what is better. Returns the leads."""
        if not len(rows):
            return np.zeros(0)
        if attack is not attacks.fgsm:
            options["seed"] = self.rng
        clean, labels, budget = self.clean[rows], self.labels[rows], self.budget
        found = attack(self.attacked, clean, labels, budget.eps, norm=budget.norm, **options)

        # An attack's word is not enough: the unmodified model and the budget decide.
        claimed = (found.lead > -1e-3) | (self.attacked is not self.classifier)
        broken = claimed & budget.allows(clean, found.images)
        if broken.any():
            broken[broken] = self.classifier.predict(found.images[broken]) != labels[broken]
        leads = np.where(broken, np.inf, np.minimum(found.lead, 0))
        for index in np.flatnonzero(leads > self.lead[rows]):
            if leads[index] > self.lead[row := rows[index]]:
                self.best[row], self.lead[row] = found.images[index], leads[index]
        self.standing[rows[broken]] = False
        self.has_begun = True
        return leads

    def in_waves(self, share: float, work: Callable[[np.ndarray], object]) -> None:
        """Work on the closest `share` of the images, and on the next, while they keep breaking.

        It ends with a wave whose further half all stand.
        """
        rows = self.open_rows()
        least = int(np.clip(200_000 // self.clean[0].size, 2, 16))  # small images come cheap
        size = max(math.ceil(share * len(self.labels)), least)
        for start in range(0, len(rows), size):
            wave = rows[start : start + size]
            work(wave)
            if self.standing[wave[size // 2 :]].all():
                break


def _fgsm(siege: Siege) -> None:
    siege.run(attacks.fgsm, siege.open_rows())


def _pgd(siege: Siege) -> None:
    # Examples that only just fool their source model seldom carry over.
    siege.run(attacks.pgd, siege.open_rows(), stop_early=siege.attacked is siege.classifier)


def _apgd(siege: Siege, **options: Any) -> None:
    siege.run(attacks.apgd, siege.open_rows(), steps=15, **options)
    siege.in_waves(0.08, partial(siege.run, attacks.apgd, steps=100, **options))


def _apgd_targeted(siege: Siege) -> None:
    """A short run at each rival class, then long runs at each image's most promising ones."""
    ranked = np.argsort(-siege.logits, axis=1)
    rivals = ranked[ranked != siege.labels[:, None]].reshape(len(ranked), -1)[:, :_RIVALS]
    promise = np.full(rivals.shape, -np.inf)

    def aim(rows: np.ndarray, targets: np.ndarray, steps: int) -> np.ndarray:
        options = {"targets": targets.ravel(), "any_wrong": True, "loss": losses.dlr}
        leads = siege.run(attacks.apgd, rows.repeat(targets.shape[1]), steps=steps, **options)
        return leads.reshape(targets.shape)

    def scout(rows: np.ndarray) -> None:
        promise[rows] = aim(rows, rivals[rows], steps=10)

    def press(rows: np.ndarray) -> None:
        order = np.argsort(-promise[rows], axis=1, kind="stable")
        chosen = np.hstack([order[:, :1], order[:, :2]])  # the best one twice
        aim(rows, np.take_along_axis(rivals[rows], chosen, axis=1), steps=100)

    siege.in_waves(0.15 if siege.has_begun else 1, scout)
    siege.in_waves(0.05, press)
    siege.in_waves(0.02, lambda rows: aim(rows, rivals[rows], steps=100))


def _square(siege: Siege) -> None:
    """A short search on every image shows up misleading gradients; close images get long ones."""

    def refine(rows: np.ndarray) -> None:  # finds the few pixels that a gradient cannot see
        siege.run(attacks.square, rows, queries=1000, start=siege.best[rows])

    siege.run(attacks.square, siege.open_rows(), queries=30)
    siege.in_waves(0.06, refine)
    siege.in_waves(0.016, partial(siege.run, attacks.square, queries=5000))


STAGES: dict[str, Callable[[Siege], None]] = {
    "fgsm": _fgsm,
    "pgd": _pgd,
    "apgd-ce": partial(_apgd, loss=losses.cross_entropy),
    "apgd-margin": partial(_apgd, loss=losses.margin),
    "apgd-smooth": partial(_apgd, smooth=True),
    "apgd-t": _apgd_targeted,
    "square": _square,
}
