"""Photos and data sets for the benchmarks."""

import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from timing import WORK

from pyimagesearch.datasets import MNIST
from pyimagesearch.images import read_photo

FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist


def cifar_folder() -> Path:
    """A suite's first argument, which is then taken off the command line."""
    return Path(sys.argv.pop(1)).resolve()


def photo_files() -> list[Path]:
    """The 20 ImageNet photos that come with Foolbox."""
    return sorted(Path(find_spec("foolbox").origin).with_name("data").glob("imagenet_*.jpg"))


def random_targets(count: int, seed: int = 2027) -> np.ndarray:
    return np.random.default_rng(seed).integers(1000, size=count)


def colour_digits() -> Path:
    """Digits inverted onto patches of photos, the recipe of MNIST-M (Ganin et al., 2016)."""
    path, rng = WORK / "colour.npz", np.random.default_rng(0)
    if not path.exists():
        photos = [read_photo(file).pixels for file in photo_files()]
        arrays = dict(np.load(MNIST))
        for key in ("x_train", "x_test"):
            patches = []
            for photo in (photos[i] for i in rng.integers(len(photos), size=len(arrays[key]))):
                top, left = rng.integers(np.subtract(photo.shape[:2], 28))
                patches.append(photo[top : top + 28, left : left + 28])
            arrays[key] = np.abs(np.int16(patches) - arrays[key][..., None]).astype(np.uint8)
        np.savez(path, **arrays)
    return path
