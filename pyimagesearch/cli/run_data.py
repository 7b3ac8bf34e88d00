"""The training script's data: reading it, and refusing what could not be trained on."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..classifier import Classifier
from ..datasets import Dataset, load_data
from ..datasets.splits import Split
from ..errors import InputError
from ..robustness.data import as_model_sees, data_for
from ..zoo import runs

MAX_SIDE = 256  # the networks' dense layers grow with the pixels: here, to 34 or 67 million weights
_MAX_CLASSES = 10_000


def load(args: Namespace, model: Classifier | None) -> Dataset:
    if model:
        data = data_for(model, args.data, ignore=args.output_dir)
        train, test = (split and as_model_sees(model, split) for split in (data.train, data.test))
        return replace(data, train=train, test=test or data.test)
    shape = (args.image_size, args.image_size, None)
    return load_data(
        args.data, shape=shape, classes=args.names, on_white=True, ignore=args.output_dir
    )


def check_same(args: Namespace, whole: Split, digest: str) -> None:
    """For a run to resume, whose data passed `check` when it began."""
    stored = args.digest or args.fingerprint
    if stored != (digest if args.digest else runs.fingerprint(whole)):
        links = "" if args.digest else " (and no linked subfolders, which it passed over)"
        raise InputError(f"the run to resume had other data{links}; give that with --data")


def check(args: Namespace, whole: Split, train: Split, names: Sequence[str]) -> None:
    """`train` is what is left of the `whole` after `--limit` and any test images."""
    height, width, _ = whole.shape
    if len(np.unique(train.labels)) < 2 or len(names) > _MAX_CLASSES:
        raise InputError(f"training needs 2 to {_MAX_CLASSES:,} classes, numbered from 0")
    if len(empty := np.setdiff1d(np.arange(len(whole.names)), whole.labels)):
        name = whole.names[empty[0]]
        raise InputError(f"the class {name!r} has no images; fill or remove its folder")
    if args.image_size and (height, width) != (args.image_size,) * 2:
        raise InputError(
            f"--image-size is for class folders and a new network, and here the size is "
            f"{width}x{height}; drop it{'' if args.model else ', or resize the arrays'}"
        )
    if height * width > MAX_SIDE**2 and not args.model:
        raise InputError(
            f"images of {width}x{height} would give the network a huge dense layer; "
            f"shrink them to {MAX_SIDE}x{MAX_SIDE} or less"
        )
