"""Finding, checking and reading the ImageNet weights of ResNet50.

They are timm's `resnet50.a1_in1k` (Apache 2.0), from Wightman et al., "ResNet Strikes Back"
(2021), https://arxiv.org/abs/2110.00476.
"""

import hashlib
import logging
import os
from pathlib import Path

import numpy as np
import safetensors.numpy

from .errors import InputError
from .files import PathLike

REPOSITORY, FILE = "timm/resnet50.a1_in1k", "model.safetensors"
REVISION = "767268603ca0cb0bfe326fa87277f19c419566ef"
SHA256 = "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb"

_REMEDY = (
    f"download https://huggingface.co/{REPOSITORY}/resolve/{REVISION}/{FILE} "
    "and pass it as --model FILE"
)


def read_weights(path: PathLike | None = None) -> dict[str, np.ndarray]:
    """The tensors under their PyTorch names, from a local copy or the Hugging Face cache."""
    file = Path(path or _cached())
    if not file.is_file():
        raise InputError(f"there is no weights file {file}; {_REMEDY}")
    with file.open("rb") as stream:
        if hashlib.file_digest(stream, "sha256").hexdigest() != SHA256:
            raise InputError(
                f"{file.resolve()} is cut short or holds other weights; delete it, or {_REMEDY}"
            )
    return safetensors.numpy.load_file(file)


def _cached() -> str:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # read on import
    from huggingface_hub import hf_hub_download

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # it logs every retry
    try:  # given a full commit hash that it has cached, the client makes no request
        return hf_hub_download(REPOSITORY, FILE, revision=REVISION, token=False)
    except Exception as error:  # its HTTP library's errors share no base class with its own
        raise InputError(
            f"cannot download the ResNet50 weights ({type(error).__name__}); "
            f"go online once, or {_REMEDY}"
        ) from error


def is_imagenet(model: PathLike) -> bool:
    """Whether `--model` names one of the two ResNet50s, and not a user's own model."""
    return model in ("resnet50", "keras") or Path(model).suffix == ".safetensors"
