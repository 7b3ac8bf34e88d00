"""Finding, checking and reading the ImageNet weights of ResNet50.

They are timm's `resnet50.a1_in1k` (Apache 2.0), from Wightman et al., "ResNet Strikes Back"
(2021), https://arxiv.org/abs/2110.00476.
"""

import errno
import hashlib
import logging
import os
from pathlib import Path

import numpy as np
import safetensors.numpy

from ..errors import InputError
from ..files import PathLike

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
            raise InputError(f"{file.resolve()} {_fault(file, cached=not path)}")
    return safetensors.numpy.load_file(file)


def _fault(file: Path, cached: bool) -> str:
    """Why a file is not the one that we pinned, and what to do."""
    if cached:
        return f"is damaged; delete it so that it is fetched again, or {_REMEDY}"
    try:
        with safetensors.safe_open(file, "numpy"):
            return (
                f"holds other weights than {REPOSITORY}, the only .safetensors file that is read; "
                "give your own model as a .keras file"
            )
    except safetensors.SafetensorError:
        return f"is cut short, or is no .safetensors file; {_REMEDY}"


def _cached() -> str:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # read on import
    from huggingface_hub import constants, hf_hub_download

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # it logs every retry
    try:  # given a full commit hash that it has cached, the client makes no request
        return hf_hub_download(REPOSITORY, FILE, revision=REVISION, token=False)
    except Exception as error:  # its HTTP library's errors share no base class with its own
        if isinstance(error, OSError) and (error.filename or error.errno == errno.ENOSPC):
            raise InputError(
                f"cannot keep the weights in {constants.HF_HUB_CACHE} ({error.strerror}); "
                "set HF_HUB_CACHE to a folder that you can write to"
            ) from error
        raise InputError(
            f"cannot download the ResNet50 weights ({type(error).__name__}); "
            f"go online once, or {_REMEDY}"
        ) from error


def is_imagenet(model: PathLike) -> bool:
    """Whether `--model` names one of the two ResNet50s, and not a user's own model."""
    return model in ("resnet50", "keras") or Path(model).suffix == ".safetensors"
