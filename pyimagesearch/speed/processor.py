"""Intel's oneDNN kernels, which TensorFlow uses by itself only on processors from about 2020 on.

With AVX2 alone they have traps, each a hundred times slower: a convolution of a single image, and
the gradient for a kernel that is dilated, very large or larger than its map. So a command asks for
them only where it knows that it can avoid those.

Gain: with AVX2 alone, a gradient of ResNet18 on 64x64 images takes nearly half less time.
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


def padded(count: int) -> int:
    """The size of batch in which to run so many images.

    oneDNN keeps tens of megabytes for each size that it meets, so it gets 2, 3, 4, 6, 8, 12...
    """
    if os.environ.get(_SWITCH, "1" if has("avx512_vnni") else "0") != "1":
        return count
    unit = 2 ** max(count.bit_length() - 2, 0)
    least = 2 if has("avx2") and not has("avx512f") else 1
    return max(-(-count // unit) * unit, least)
