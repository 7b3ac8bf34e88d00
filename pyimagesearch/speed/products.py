"""A convolution of a tiny map with many channels, as matrix products.

A pretrained network ends in such layers, and TensorFlow's CPU kernels are slow on them.

Gain: a step of ResNet18 on 64x64 images takes a third less time, or without oneDNN two thirds.
"""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from . import precision

_LARGEST_MAP, _FEWEST_CHANNELS = 36, 128  # of the input
_POINTS = np.array([0, 1, -1, 2, -0.5, -2, 0.5])  # small ones, whose powers round well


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
    """`layer(x)`."""
    is_usual = (layer.kernel_size, layer.strides, layer.padding) == ((3, 3), (1, 1), "same")
    rounds_well = max(x.shape[1:3]) < len(_POINTS) and not precision.has_bfloat16()
    y = _winograd(layer, x) if is_usual and rounds_well else _windows_in_rows(layer, x)
    return layer.activation(y + layer.bias if layer.use_bias else y)


def _windows_in_rows(layer: keras.layers.Conv2D, x: tf.Tensor) -> tf.Tensor:
    """The first product lays each window out in a row, and the second weighs it."""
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
    return tf.reshape(y, [-1, *windows.shape[1:3], layer.filters])


def _winograd(layer: keras.layers.Conv2D, x: tf.Tensor) -> tf.Tensor:
    """To convolve is to multiply polynomials, which takes one product at each of a few points:
    36 for a 4x4 map, in place of 144.

    Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks" (2016),
    https://arxiv.org/abs/1509.09308.
    """
    _, height, width, channels = x.shape
    of_map, of_kernel, back = (
        np.kron(down, across).astype(np.float32)
        for down, across in zip(_to_points(height), _to_points(width), strict=True)
    )
    points, places = of_map.shape
    by_place = tf.transpose(tf.reshape(x, [-1, places, channels]), [1, 0, 2])
    values = tf.reshape(
        tf.matmul(of_map, tf.reshape(by_place, [places, -1])), [points, -1, channels]
    )
    weights = tf.matmul(of_kernel, tf.reshape(layer.kernel, [9, -1]))
    products = values @ tf.reshape(weights, [points, channels, layer.filters])
    y = tf.reshape(tf.matmul(back, tf.reshape(products, [points, -1])), [places, -1, layer.filters])
    return tf.reshape(tf.transpose(y, [1, 0, 2]), [-1, height, width, layer.filters])


def _to_points(side: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Along one side, the matrices that take the map and the kernel to the points, and back."""

    def powers(count: int) -> np.ndarray:  # (side + 2, count); the last point is infinity
        return np.vstack([_POINTS[: side + 1, None] ** np.arange(count), np.eye(count)[-1]])

    return np.linalg.inv(powers(side + 2)).T[:, 1:-1], powers(3), powers(side).T  # padding is 0
