"""Training settings for each defense. They were chosen on validation splits of MNIST."""

import math
from dataclasses import dataclass

from ..errors import InputError

DEFENSES = ("finetune", "mixed", "pgd", "ibp")


@dataclass(frozen=True)
class Recipe:
    arch: str  # the network that the training script builds for it
    epochs: int
    learning_rate: float  # Adam's, at its peak
    batch_size: int = 128
    overshoot: float = 1.0  # train at this multiple of eps, for a safety margin at eps itself
    ramp: float = 0.0  # the share of the run over which eps grows from zero
    attack_steps: int = 0
    sparsity: float = 0.0  # the weight of an L1 penalty on kernels, which keeps intervals narrow


def recipe_for(defense: str, eps: float) -> Recipe:
    if defense == "mixed":
        return Recipe("simple", epochs=5, learning_rate=1e-3, batch_size=64)
    if defense == "pgd" and eps <= 0.15:
        return Recipe("simple", 12, 5e-3, overshoot=1.3, ramp=0.15, attack_steps=3)
    if defense == "pgd":
        return Recipe("large", 16, 3e-3, overshoot=4 / 3, ramp=0.25, attack_steps=6)
    if defense == "ibp":
        return Recipe("large", 40, 4e-3, overshoot=1.08, ramp=0.35, sparsity=2e-5)
    raise InputError(f"unknown defense {defense!r}; use mixed, pgd or ibp")


def enough_epochs(epochs: int, steps_per_epoch: int) -> int:
    """More epochs for a small data set, so that the ramp and the schedule have room."""
    return max(epochs, min(math.ceil(800 / steps_per_epoch), 200))
