"""How much arithmetic a model does, so that a job can be sized without timing it."""

import math

import numpy as np

from ..speed.traces import traced
from . import Classifier

_DEPTHWISE = 20  # each of its products takes about as long as this many others


def products_per_image(classifier: Classifier, shape: tuple[int, ...]) -> int:
    """Those of its convolutions and matrix products."""
    like, total = np.zeros((1, *shape), np.float32), 0
    for operation in traced(Classifier.call, classifier, like).graph.get_operations():
        if operation.type == "Conv2D":
            each = _size(operation.inputs[1].shape[:3])
        elif operation.type == "DepthwiseConv2dNative":
            each = _DEPTHWISE * _size(operation.inputs[1].shape[:2])
        elif "MatMul" in operation.type:
            each = _size(operation.inputs[0].shape[-1:])
        else:
            continue
        total += each * _size(operation.outputs[0].shape)
    return total


def _size(shape: tuple[int | None, ...]) -> int:
    return math.prod(side or 1 for side in shape) if shape else 0
