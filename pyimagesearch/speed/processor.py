"""Intel's oneDNN kernels, which TensorFlow uses by itself only on processors from about 2020 on.

With AVX2 alone they have traps, each a hundred times slower: a convolution of a single image, and
the gradient for a kernel that is dilated, very large or larger than its map. So a command asks for
them only where it knows that it can avoid those.

Gain: with AVX2 alone, a training step of ResNet18 takes two fifths less time.
"""

import functools
import os
import sys
from pathlib import Path

_SWITCH = "TF_ENABLE_ONEDNN_OPTS"  # which TensorFlow reads as it loads


@functools.cache
def has(feature: str) -> bool:
    """As Linux names it. Elsewhere, nothing is known."""
    features = Path("/proc/cpuinfo")
    return features.exists() and feature in features.read_text().split()


def prefer_onednn() -> None:
    if has("avx2") and "tensorflow" not in sys.modules:
        os.environ.setdefault(_SWITCH, "1")


def smallest_batch() -> int:
    return 2 if os.environ.get(_SWITCH) == "1" and has("avx2") and not has("avx512f") else 1
