"""ResNet50 (He et al., 2016) as a drop-in for `keras.applications.ResNet50`, and ResNet18."""

from typing import Any

import keras
import numpy as np
from keras import layers

from .errors import InputError
from .files import PathLike
from .images.pipeline import PRESETS
from .zoo.hub import read_weights

# In BGR order and 8-bit levels: what `preprocess_input` subtracts, and what the weights expect.
_KERAS_MEAN = np.array(PRESETS["caffe"][0])
_MEAN, _STD = 255 * np.array([0.406, 0.456, 0.485]), 255 * np.array([0.225, 0.224, 0.229])
_NORM = ("weight", "bias", "running_mean", "running_var")  # PyTorch's names for BatchNorm's parts
_EPSILON = 1e-5


def ResNet50(weights: PathLike = "imagenet", **options: Any) -> keras.Model:
    """Takes the output of Keras's `preprocess_input`, and returns ImageNet probabilities.

    `weights` is "imagenet", which is downloaded once, or a local copy of that file. BatchNorm is
    folded into the convolutions, which makes the model faster. To train it further, pass
    `fold=False`, and any `input_shape`.
    """
    return _resnet("resnet50", (3, 4, 6, 3), weights, **options)


def ResNet18(weights: PathLike = "imagenet", **options: Any) -> keras.Model:
    """The same with fewer, simpler blocks: faster, and less accurate."""
    return _resnet("resnet18", (2, 2, 2, 2), weights, **options)


def _resnet(
    name: str,
    stages: tuple[int, ...],
    weights: PathLike,
    input_shape: tuple = (224, 224, 3),
    fold: bool = True,
) -> keras.Model:
    if not weights:
        raise InputError(f'{name} cannot start from random weights; give "imagenet" or a file')
    tensors = read_weights(name, None if weights == "imagenet" else weights)
    tensors["conv1.weight"] = tensors["conv1.weight"][:, ::-1]  # RGB -> BGR

    def convolve(x: Any, conv: str, norm: str, stride: int = 1, relu: bool = True) -> Any:
        kernel = tensors.pop(f"{conv}.weight").transpose(2, 3, 1, 0)  # (h, w, in, out)
        statistics = [tensors[f"{norm}.{part}"] for part in _NORM]
        return (_folded if fold else _with_batch_norm)(x, kernel, statistics, stride, relu)

    image = keras.Input(input_shape)
    x = layers.Rescaling((1 / _STD).tolist(), ((_KERAS_MEAN - _MEAN) / _STD).tolist())(image)
    x = convolve(x, "conv1", "bn1", stride=2)
    x = layers.MaxPooling2D(3, strides=2)(layers.ZeroPadding2D(1)(x))

    for stage, blocks in enumerate(stages, start=1):
        for block in range(blocks):
            at, stride = f"layer{stage}.{block}", 2 if block == 0 and stage > 1 else 1
            if f"{at}.conv3.weight" in tensors:  # ResNet50's block: 1x1, 3x3, 1x1
                y = convolve(x, f"{at}.conv1", f"{at}.bn1")
                y = convolve(y, f"{at}.conv2", f"{at}.bn2", stride)
                y = convolve(y, f"{at}.conv3", f"{at}.bn3", relu=False)
            else:  # ResNet18's: 3x3, 3x3
                y = convolve(x, f"{at}.conv1", f"{at}.bn1", stride)
                y = convolve(y, f"{at}.conv2", f"{at}.bn2", relu=False)
            if f"{at}.downsample.0.weight" in tensors:  # where the shape changes
                x = convolve(x, f"{at}.downsample.0", f"{at}.downsample.1", stride, relu=False)
            x = layers.Activation("relu")(layers.Add()([y, x]))

    head = layers.Dense(1000, activation="softmax", kernel_initializer="zeros")
    probabilities = head(layers.GlobalAveragePooling2D()(x))
    head.set_weights([tensors["fc.weight"].T, tensors["fc.bias"]])
    return keras.Model(image, probabilities, name=name)


def _with_batch_norm(x: Any, kernel: np.ndarray, norm: list, stride: int, relu: bool) -> Any:
    batch_norm = layers.BatchNormalization(epsilon=_EPSILON)
    x = batch_norm(_convolution(x, [kernel], stride))
    batch_norm.set_weights(norm)
    return layers.ReLU()(x) if relu else x


def _folded(x: Any, kernel: np.ndarray, norm: list, stride: int, relu: bool) -> Any:
    """In use, BatchNorm only scales and shifts, which the convolution can do itself."""
    gamma, beta, mean, variance = norm
    scale = gamma / np.sqrt(variance + _EPSILON)
    return _convolution(x, [kernel * scale, beta - scale * mean], stride, "relu" if relu else None)


def _convolution(x: Any, weights: list, stride: int, activation: str | None = None) -> Any:
    size, *_, filters = weights[0].shape
    if stride > 1 and size > 1:  # "same" would pad on one side only
        x = layers.ZeroPadding2D(size // 2)(x)
    layer = layers.Conv2D(
        filters,
        size,
        strides=stride,
        padding="same" if stride == 1 else "valid",
        activation=activation,
        use_bias=len(weights) > 1,
        kernel_initializer="zeros",  # quick, and about to be replaced
    )
    x = layer(x)
    layer.set_weights(weights)
    return x
