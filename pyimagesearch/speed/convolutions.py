"""A convolution's gradient for its input, computed as a forward convolution.

Gain: with oneDNN, a gradient of SimpleCNN takes an eighth to a quarter less time. Without it, one
of ResNet50 takes a fifth less, and SimpleCNN's a seventh more.
"""

import tensorflow as tf

FAST_GRADIENTS = {"Conv2D": "Conv2DInputOnly"}
_WIDE, _NARROW = 16, 4  # input channels from which stride 1 gains, and up to which stride 2 does
_PLACES = 49  # in the map: on a smaller one, turning the kernel costs more than it saves


@tf.RegisterGradient("Conv2DInputOnly")
def _conv_input_gradient(op: tf.Operation, upstream: tf.Tensor) -> tuple[tf.Tensor, None]:
    x, kernel = op.inputs
    names = ("strides", "padding", "explicit_paddings", "dilations", "data_format")
    settings = {name: op.get_attr(name) for name in names}
    size, width, channels, _ = kernel.shape
    same = settings["padding"] == b"SAME"
    plain = (
        size == width
        and x.shape[1:].is_fully_defined()
        and x.shape[3] == channels  # not grouped
        and (settings["dilations"], settings["data_format"]) == ([1, 1, 1, 1], b"NHWC")
        and not settings["explicit_paddings"]
    )
    places = x.shape[1:3].num_elements() or 0
    if plain and settings["strides"] == [1, 1, 1, 1] and channels >= _WIDE and places >= _PLACES:
        if size == 1 or (same and size % 2):
            return tf.nn.conv2d(upstream, _turned(kernel), 1, "SAME"), None
    elif plain and settings["strides"] == [1, 2, 2, 1] and channels <= _NARROW:
        return _through_stride_2(upstream, kernel, x.shape[1:3], same), None
    return tf.raw_ops.Conv2DBackpropInput(
        input_sizes=tf.shape(x), filter=kernel, out_backprop=upstream, **settings
    ), None


def _turned(kernel: tf.Tensor) -> tf.Tensor:
    """Rotated by half a turn, with inputs and outputs swapped."""
    return tf.transpose(
        kernel if kernel.shape[0] == 1 else tf.reverse(kernel, [0, 1]), [0, 1, 3, 2]
    )


def _through_stride_2(
    upstream: tf.Tensor, kernel: tf.Tensor, sides: tf.TensorShape, same: bool
) -> tf.Tensor:
    """Each pixel of a 2x2 block meets its own quarter of the kernel, so make those channels."""
    size, _, channels, filters = kernel.shape
    half = (size + 1) // 2
    even = tf.pad(kernel, [[0, 2 * half - size]] * 2 + [[0, 0]] * 2)
    quarters = tf.transpose(
        tf.reshape(even, [half, 2, half, 2, channels, filters]), [0, 2, 1, 3, 4, 5]
    )
    blocks = tf.nn.conv2d(
        upstream,
        _turned(tf.reshape(quarters, [half, half, 4 * channels, filters])),
        strides=1,
        padding=[[0, 0], *[[half - 1, half - same]] * 2, [0, 0]],  # "valid" may skip a last row
    )
    top, left = (max(size - 2 + side % 2, 0) // 2 if same else 0 for side in sides)
    return tf.nn.depth_to_space(blocks, 2)[:, top : top + sides[0], left : left + sides[1]]
