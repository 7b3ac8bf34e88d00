"""The gradient of a model with respect to its image, as a `GradientTape` gets it."""

from collections.abc import Callable

import tensorflow as tf
from tensorflow.python.eager import record

from ..errors import InputError, first_line
from ..speed.convolutions import FAST_GRADIENTS

SHARPNESS = 3  # of a smoothed ReLU's corner, relative to the layer's mean absolute input


def recorded(
    forward: Callable[[tf.Tensor], tf.Tensor], x: tf.Tensor, smooth: bool, has_gradients: bool
) -> tf.Tensor:
    """`forward(x)`, as one step on the tape. A tape alone would ignore our own gradients."""
    overrides = FAST_GRADIENTS | ({"Relu": "SmoothRelu"} if smooth else {})
    with record.stop_recording(), x.graph.gradient_override_map(overrides):
        logits = forward(x)

    def backward(upstream: tf.Tensor) -> list[tf.Tensor]:
        if not has_gradients:
            raise InputError(
                "the model is a function that only returns scores, and this attack needs "
                "gradients; give a Keras or PyTorch model, or evaluate with --attacks square"
            )
        try:
            (gradient,) = tf.gradients(logits, x, upstream, unconnected_gradients="zero")
        except LookupError as error:
            raise InputError(
                f"a part of the model has no gradient ({first_line(error).partition(' (op')[0]}); "
                "replace that layer (Resizing has one with bilinear), or evaluate with "
                "--attacks square"
            ) from error
        return [tf.convert_to_tensor(gradient)]

    record.record_operation("Model", [logits], [x], backward)
    return logits


@tf.RegisterGradient("SmoothRelu")
def _smooth_relu_gradient(op: tf.Operation, upstream: tf.Tensor) -> tf.Tensor:
    """Lets the gradient see units that are nearly on. Robust models hide behind such units."""
    z = op.inputs[0]
    scale = tf.reduce_mean(tf.abs(z), list(range(1, z.shape.rank)), keepdims=True)
    return upstream * tf.sigmoid(z * (SHARPNESS / (scale + 1e-20)))
