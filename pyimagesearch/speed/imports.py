"""TensorFlow and Keras, imported on first use.

Gain: `--help` and a refusal take under half a second, and the commands' import a third less time.
"""

import gc
import importlib
import os
import sys
from typing import TYPE_CHECKING, Any


class _OnFirstUse:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module(self._module), name)


if TYPE_CHECKING:
    import keras
    import tensorflow as tf
else:
    keras, tf = _OnFirstUse("keras"), _OnFirstUse("tensorflow")

__all__ = ["keras", "start_tensorflow", "tf"]


def start_tensorflow() -> None:
    """Import TensorFlow without its start-up chatter. Commands do so after checking arguments."""
    if "tensorflow" in sys.modules:
        return
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    stderr, nowhere = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 2)  # some of the chatter comes from C++, before that level is read
    gc.disable()  # the import makes a million objects and no garbage
    try:
        tf.config.list_physical_devices()
        tf.get_logger().setLevel("ERROR")
    finally:
        gc.freeze()
        gc.enable()
        os.dup2(stderr, 2)
        os.close(stderr)
        os.close(nowhere)
