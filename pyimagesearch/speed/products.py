"""A convolution of a tiny map with many channels, as two matrix products.

A pretrained network ends in such layers, and TensorFlow's CPU kernels are slow on them.

Gain: a step of ResNet18 on 64x64 images takes a third less time.
"""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

_LARGEST_MAP, _FEWEST_CHANNELS = 36, 128  # of the input


def is_tiny(layer: Any, x: tf.Tensor) -> bool:
    return (
        type(layer) is keras.layers.Conv2D
        and (layer.groups, layer.dilation_rate, layer.data_format) == (1, (1, 1), "channels_last")
        and layer.dtype_policy.name == x.dtype.name == "float32"
        and x.shape[1:].is_fully_defined()
        and max(layer.kernel_size) > 1
        and x.shape[1] * x.shape[2] <= _LARGEST_MAP
        and x.shape[3] >= _FEWEST_CHANNELS
        and not (layer.activity_regularizer or tf.config.list_logical_devices("GPU"))
    )


def convolve(layer: keras.layers.Conv2D, x: tf.Tensor) -> tf.Tensor:
    """`layer(x)`. The first product lays each window out in a row, and the second weighs it."""
    _, height, width, channels = x.shape
    places, window = height * width, [1, *layer.kernel_size, 1]
    numbers = np.arange(1, places + 1).reshape(1, height, width, 1)  # the padding gets 0
    with tf.init_scope():
        strides, padding = [1, *layer.strides, 1], layer.padding.upper()
        windows = tf.image.extract_patches(numbers, window, strides, [1] * 4, padding).numpy()
    picks = np.eye(places + 1, dtype=np.float32)[windows.ravel(), 1:]
    rows = tf.matmul(picks[None], tf.reshape(x, [-1, places, channels]))
    kernel = tf.reshape(layer.kernel, [-1, layer.filters])
    y = tf.reshape(rows, [-1, kernel.shape[0]]) @ kernel
    y = tf.reshape(y, [-1, *windows.shape[1:3], layer.filters])
    return layer.activation(y + layer.bias if layer.use_bias else y)
