"""The set of images that an attacker may choose from: a ball around the clean one, inside 0-1."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .errors import InputError

NORMS = ("linf", "l2")


def describe(eps: float, norm: str = "linf") -> str:
    """Both spellings of an eps: `0.1 (25.5/255)`. An L2 length is no number of levels."""
    return f"{eps:.4g} ({eps * 255:.4g}/255)" if norm == "linf" else f"{eps:.4g}"


def is_within(distance: Any, eps: float) -> Any:
    """Up to float32 rounding."""
    return distance <= eps * (1 + 1e-5) + 1e-7


def whole_levels(eps: float) -> int:
    """An L-infinity budget in 8-bit levels, rounded down."""
    levels = int(Budget(eps).eps * 255 + 1e-4)
    if eps and not levels:
        raise InputError(f"eps {eps:g} is too small for an 8-bit file to show; use 1/255 or more")
    return levels


def per_image(values: np.ndarray, like: np.ndarray) -> np.ndarray:
    """(n,) -> (n, 1, ...), to broadcast over a batch of images."""
    return values.reshape(-1, *[1] * (like.ndim - 1))


def linf_step(clean: Any, x: Any, gradient: Any, size: Any, eps: Any, ops: Any = np) -> Any:
    """One signed step, projected. `ops=keras.ops` runs it inside a compiled training step."""
    return _linf_project(clean, x + size * ops.sign(gradient), eps, ops)


def _linf_project(clean: Any, x: Any, eps: Any, ops: Any = np) -> Any:
    return ops.clip(clean + ops.clip(x - clean, -eps, eps), 0.0, 1.0)


def length(vectors: np.ndarray) -> np.ndarray:
    flat = vectors.reshape(len(vectors), -1)
    return np.sqrt(np.einsum("ij,ij->i", flat, flat))


def unit(vectors: np.ndarray) -> np.ndarray:
    """Each image scaled to L2 length 1. Zero stays zero."""
    return vectors / per_image(np.maximum(length(vectors), 1e-30), vectors)


def usable(x: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """The gradient, less the pixels that it would push past black or white."""
    return gradient * ((x < 1) & (gradient > 0) | (x > 0) & (gradient < 0))


@dataclass(frozen=True)
class Budget:
    eps: float
    norm: str = "linf"

    def __post_init__(self) -> None:
        object.__setattr__(self, "eps", float(self.eps))  # a NumPy double would widen the images
        if self.norm not in NORMS:
            raise InputError(f"unknown norm {self.norm!r}; use one of {', '.join(NORMS)}")
        if not 0 <= self.eps < np.inf:
            raise InputError(f"eps must be zero or more, not {self.eps}")
        if self.norm == "linf" and self.eps > 1:
            raise InputError(
                f"eps is a fraction of the pixel range, at most 1; "
                f"for {self.eps:g} levels write {self.eps:g}/255"
            )

    def widest(self, values: int) -> float:
        """The distance from black to white, for an image of this many values."""
        return 1 if self.norm == "linf" else values**0.5

    def distance(self, clean: np.ndarray, x: np.ndarray) -> np.ndarray:
        change = (x - clean).reshape(len(x), -1)
        return np.abs(change).max(axis=1) if self.norm == "linf" else length(change)

    def allows(self, clean: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Which images are inside the ball and the pixel range."""
        in_range = ((x >= 0) & (x <= 1)).reshape(len(x), -1).all(axis=1)
        return in_range & is_within(self.distance(clean, x), self.eps)

    def project(self, clean: np.ndarray, x: np.ndarray, eps: Any = None) -> np.ndarray:
        """An `eps` of shape (n, 1, ...) gives each image a ball of its own."""
        eps = self.eps if eps is None else eps
        if self.norm == "linf":
            return _linf_project(clean, x, eps)
        change = x.clip(0, 1) - clean  # clipping first spends no budget outside the range
        shrink = np.minimum(1, eps / per_image(np.maximum(length(change), 1e-12), x))
        return (clean + change * shrink).clip(0, 1)

    def step(
        self, clean: np.ndarray, x: np.ndarray, gradient: np.ndarray, size: float | np.ndarray
    ) -> np.ndarray:
        """Move `size` in the steepest direction under this norm, then project."""
        if self.norm == "linf":
            return linf_step(clean, x, gradient, size, self.eps)
        return self.project(clean, x + size * unit(usable(x, gradient)))

    def sample(self, clean: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A random starting point."""
        noise = 2 * rng.random(clean.shape, dtype=np.float32) - 1
        return self.project(
            clean, clean + self.eps * (noise if self.norm == "linf" else unit(noise))
        )
