"""What is done to an image's 0-1 pixels before a model gets them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..errors import InputError

# The modes of Keras's `preprocess_input`: the mean and std of each channel, for 0-255 pixels.
PRESETS = {
    "caffe": ((103.939, 116.779, 123.68), (1, 1, 1)),  # after it has reversed the channels
    "tf": ((127.5,), (127.5,)),
    "torch": ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
}


@dataclass(frozen=True)
class Pipeline:
    """Its fields are the flags of the same names, and are applied in this order."""

    input_range: tuple[float, float] = (0, 1)
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    bgr: bool = False
    preprocess: str | Callable[[Any], Any] | None = None

    @property
    def reverses(self) -> bool:
        """Whether the channels end up reversed. "caffe" reverses them too, so the two cancel."""
        return self.bgr != (self.preprocess == "caffe")

    def __call__(self, x: Any) -> Any:
        """For an array or a tensor with its channels last."""
        low, high = self.input_range
        if (low, high) != (0, 1):
            x = x * (high - low) + low
        if self.mean:
            x = _standardised(x, self.mean, self.std)
        if self.reverses:
            x = x[..., ::-1]
        if isinstance(self.preprocess, str):
            return _standardised(x, *PRESETS[self.preprocess])
        try:
            return self.preprocess(x) if self.preprocess else x
        except (AttributeError, NotImplementedError) as error:
            raise InputError("preprocess gets tensors, so write it without NumPy") from error

    def undo(self, x: Any) -> Any:
        """The 0-1 pixels behind what the model takes. Not for a `preprocess` function."""
        black, white = self(np.array([[0], [1]], np.float32).repeat(x.shape[-1], axis=1))
        pixels = (x - black) / (white - black)
        return pixels[..., ::-1] if self.reverses else pixels

    def flags(self) -> str:
        """As they are typed."""
        if callable(self.preprocess):
            scaling = "your preprocess function"
        elif self.preprocess:
            scaling = f"--preprocess {self.preprocess}"
        elif self.mean:
            scaling = f"--mean {_typed(self.mean)} --std {_typed(self.std)}"
        else:
            scaling = f"--input-range {_typed(self.input_range)}"
        return scaling + " --bgr" * self.bgr


PIXELS = Pipeline((0, 255))
PRESET_PIPELINES = {name: replace(PIXELS, preprocess=name) for name in PRESETS}


def declared(
    input_range: Sequence[float] | None,
    preprocess: str | Callable[[Any], Any] | None,
    mean: float | Sequence[float] | None,
    std: float | Sequence[float] | None,
) -> Pipeline | None:
    """The checked scaling that these give, or None if they leave the range open."""
    given = None if input_range is None else (float(input_range[0]), float(input_range[1]))
    if mean is not None or std is not None:
        if preprocess or given not in (None, (0, 1)):
            raise InputError("--mean and --std apply to 0-1 pixels, and say all; give them alone")
        means, stds = _checked_statistics(mean, std)
        return Pipeline((0, 1), means, stds)
    if isinstance(preprocess, str):
        if preprocess not in PRESETS:
            raise InputError(f"unknown preprocess {preprocess!r}; use {', '.join(PRESETS)}")
        if given not in (None, (0, 255)):
            raise InputError(f"--preprocess {preprocess} sets the range; leave out --input-range")
        return PRESET_PIPELINES[preprocess]
    if not given:
        return None
    if not -np.inf < given[0] < given[1] < np.inf:
        raise InputError(
            "the input range must run from low to high, not {:g} to {:g}".format(*given)
        )
    return Pipeline(given, preprocess=preprocess)


def usual_pipelines(images: np.ndarray) -> list[Pipeline]:
    """Those that most models are trained with, for data like these 0-1 images."""
    usual = [Pipeline((0, 1)), PIXELS, PRESET_PIPELINES["tf"]]
    mean, std = (tuple(f(images, axis=(0, 1, 2)).tolist()) for f in (np.mean, np.std))
    own = [Pipeline((0, 1), mean, std)] if min(std) > 0 else []
    if images.shape[-1] == 1:
        return usual + own
    usual += [PRESET_PIPELINES["caffe"], PRESET_PIPELINES["torch"], *own]
    return usual + [replace(pipeline, bgr=True) for pipeline in usual]


def _checked_statistics(mean: Any, std: Any) -> list[tuple[float, ...]]:
    if mean is None or std is None:
        raise InputError("give --mean and --std together; use --mean 0 or --std 1 for no effect")
    mean, std = (np.ravel(values).astype(float) for values in (mean, std))
    if not {len(mean), len(std)} <= {1, 3}:
        raise InputError("--mean and --std each take three values, R G B, or one for all channels")
    if not (np.all((mean >= 0) & (mean <= 1)) and np.all((std > 0) & (std <= 1))):
        raise InputError(
            "--mean and --std are those of 0-1 pixels, such as 0.485 and 0.229, with a std above "
            "0; divide 8-bit values by 255, and write a std of one level as 1/255"
        )
    return [tuple(values.tolist()) for values in (mean, std)]


def _standardised(x: Any, mean: Sequence[float], std: Sequence[float]) -> Any:
    if max(len(mean), len(std)) > x.shape[-1]:
        raise InputError("this pipeline is for colour, and the images are grey")
    return (x - np.array(mean, np.float32)) / np.array(std, np.float32)


def _typed(values: Sequence[float]) -> str:
    return " ".join(f"{value:.4g}" for value in values)
