"""What a model's outputs are, and the logits behind them. Both are read from its traced graph."""

from collections.abc import Callable
from enum import Enum

import numpy as np

from ..speed.imports import tf

_KEEP_VALUES = ("Identity", "Reshape", "Squeeze", "Cast")
_CLIPPING = ("Relu6", "ClipByValue", "Minimum")  # after which a single output is a hard sigmoid
_COARSE_ROUNDING = 0.02  # how far from 1 the probabilities of a bfloat16 model may sum


class Head(Enum):
    LOGITS = "logits"
    SOFTMAX = "Softmax"  # probabilities that sum to 1
    SIGMOID = "Sigmoid"  # a score in 0-1 for each class, on its own


def head_of(outputs: tf.Tensor, sample: Callable[[], np.ndarray]) -> Head:
    """By the last operation or else, as for an ensemble's average, by a `sample` of outputs."""
    last = _last_operation(outputs).type
    if last in ("Softmax", "Sigmoid"):
        return Head(last)
    values = sample()
    if is_distribution(values, _COARSE_ROUNDING):
        return Head.SOFTMAX
    in_range = ((values >= 0) & (values <= 1)).all()
    kinds = ("Sigmoid", *_CLIPPING) if values.shape[1] == 1 else ("Sigmoid",)
    return Head.SIGMOID if in_range and _ends_in(outputs.op, kinds) else Head.LOGITS


def logits_of(outputs: tf.Tensor, head: Head) -> tf.Tensor:
    """What went into the softmax or sigmoid, or what would give the same outputs."""
    last = _last_operation(outputs)
    if head is Head.LOGITS:
        return outputs
    if last.type == head.value:
        return tf.reshape(tf.cast(last.inputs[0], tf.float32), [-1, outputs.shape[1]])
    logits = tf.math.log(outputs + 1e-30)
    return logits if head is Head.SOFTMAX else logits - tf.math.log(tf.maximum(1 - outputs, 1e-30))


def is_distribution(outputs: np.ndarray, tolerance: float = 1e-4) -> bool:
    sums_to_one = np.allclose(outputs.sum(axis=1), 1, atol=tolerance)
    return outputs.shape[1] > 1 and sums_to_one and bool((outputs >= 0).all())


def _last_operation(outputs: tf.Tensor) -> tf.Operation:
    while outputs.op.type in _KEEP_VALUES:
        outputs = outputs.op.inputs[0]
    return outputs.op


def _ends_in(last: tf.Operation, kinds: tuple[str, ...]) -> bool:
    """Whether one of these comes after the last layer with weights. Earlier ones are hidden."""
    waiting, met = [last], {last}
    while waiting:
        operation = waiting.pop()
        if operation.type in kinds:
            return True
        if not any(kind in operation.type for kind in ("MatMul", "Conv", "Einsum", "Softmax")):
            earlier = {tensor.op for tensor in operation.inputs} - met
            waiting += earlier
            met |= earlier
    return False
