"""Finding, checking and reading the ImageNet weights of our two ResNets.

They are timm's `a1_in1k` (Apache 2.0), from Wightman et al., "ResNet Strikes Back" (2021),
https://arxiv.org/abs/2110.00476.
"""

import errno
import logging
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from ..errors import InputError
from ..files import PathLike, sha256
from .loaders import OWN_LOADER

FILE = "model.safetensors"
_LONGEST_WAIT = 86_400  # seconds. The client overflows on one that is set to mean "for ever".


class Pin(NamedTuple):
    repository: str
    revision: str
    sha256: str

    @property
    def remedy(self) -> str:
        address = f"https://huggingface.co/{self.repository}/resolve/{self.revision}/{FILE}"
        return f"download {address} and pass it as --model FILE"


PINS = {
    "resnet50": Pin(
        "timm/resnet50.a1_in1k",
        "767268603ca0cb0bfe326fa87277f19c419566ef",
        "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
    ),
    "resnet18": Pin(
        "timm/resnet18.a1_in1k",
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    ),
}


def read_weights(name: str = "resnet50", path: PathLike | None = None) -> dict[str, np.ndarray]:
    """The tensors under their PyTorch names, from a local copy or the Hugging Face cache."""
    pin = PINS[name]
    file = Path(path or _cached(pin))
    if not file.is_file():
        raise InputError(f"there is no weights file {file}; {pin.remedy}")
    if sha256(file) != pin.sha256:
        raise InputError(f"{file.resolve()} {_fault(file, pin, cached=not path)}")
    return safetensors.numpy.load_file(file)


def network_in(file: Path) -> str:
    """The network whose weights these are. If none, reading them as ResNet50's will say why."""
    digest = file.is_file() and sha256(file)
    return next((name for name, pin in PINS.items() if pin.sha256 == digest), "resnet50")


def _fault(file: Path, pin: Pin, cached: bool) -> str:
    """Why a file is not the one that we pinned, and what to do."""
    if cached:
        return f"is damaged; delete it so that it is fetched again, or {pin.remedy}"
    try:
        with safetensors.safe_open(file, "numpy"):
            return f"holds other weights than {pin.repository}; {OWN_LOADER}"
    except safetensors.SafetensorError:
        return f"is cut short, or is no .safetensors file; {pin.remedy}"


def _cached(pin: Pin) -> str:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # read on import
    from huggingface_hub import constants, hf_hub_download

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # it logs every retry
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT)
    try:
        Path(constants.HF_HUB_CACHE).mkdir(parents=True, exist_ok=True)  # the client hides why not
        # Given a full commit hash that it has cached, it makes no request.
        return hf_hub_download(pin.repository, FILE, revision=pin.revision, token=False)
    except Exception as error:  # its HTTP library's errors share no base class with its own
        if isinstance(error, OSError) and (error.filename or error.errno == errno.ENOSPC):
            raise InputError(
                f"cannot keep the weights in {constants.HF_HUB_CACHE} ({error.strerror}); "
                "set HF_HUB_CACHE to a folder that you can write to"
            ) from error
        raise InputError(
            f"cannot download the weights ({type(error).__name__}); go online once, or {pin.remedy}"
        ) from error


def is_imagenet(model: PathLike) -> bool:
    """Whether `--model` names one of the ImageNet networks, and not a user's own model."""
    return model in (*PINS, "keras") or Path(model).suffix == ".safetensors"
