"""Two jobs that need a traced TensorFlow graph: finding logits, and a fast input gradient."""

from collections.abc import Callable

import tensorflow as tf

_KEEP_VALUES = ("Identity", "Reshape", "Squeeze", "Cast")


def input_of_head(outputs: tf.Tensor) -> tf.Tensor | None:
    """What went into the softmax or sigmoid that made `outputs`, if one did."""
    while outputs.op.type in _KEEP_VALUES:
        outputs = outputs.op.inputs[0]
    return outputs.op.inputs[0] if outputs.op.type in ("Softmax", "Sigmoid") else None


def input_gradient(
    forward: Callable[[tf.Tensor], tf.Tensor], loss: Callable[[tf.Tensor], tf.Tensor], x: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Logits, each image's loss, and that loss's gradient with respect to the image."""
    with x.graph.gradient_override_map({"Conv2D": "Conv2DInputOnly"}):
        logits = forward(x)
    values = loss(logits)
    gradient = tf.gradients(values, x, unconnected_gradients="zero")[0]
    return logits, values, tf.convert_to_tensor(gradient)


@tf.RegisterGradient("Conv2DInputOnly")
def _conv_input_gradient(op: tf.Operation, upstream: tf.Tensor) -> tuple[tf.Tensor, None]:
    """At stride 1 this gradient is itself a convolution, with the kernel turned round.

    On a CPU, TensorFlow's forward convolution is up to twice as fast as its backward one.
    """
    x, kernel = op.inputs
    names = ("strides", "padding", "explicit_paddings", "dilations", "data_format")
    settings = {name: op.get_attr(name) for name in names}
    height, width, channels_in, _ = kernel.shape
    pointwise = height == width == 1 and settings["padding"] == b"VALID"
    centred = height % 2 == width % 2 == 1 and settings["padding"] == b"SAME"
    if (
        (pointwise or centred)
        and settings["strides"] == settings["dilations"] == [1, 1, 1, 1]
        and settings["data_format"] == b"NHWC"
        and x.shape[-1] == channels_in >= 16  # not grouped, and wide enough to gain
    ):
        turned = kernel if height == width == 1 else tf.reverse(kernel, [0, 1])
        return tf.nn.conv2d(upstream, tf.transpose(turned, [0, 1, 3, 2]), 1, "SAME"), None
    return tf.raw_ops.Conv2DBackpropInput(
        input_sizes=tf.shape(x), filter=kernel, out_backprop=upstream, **settings
    ), None
