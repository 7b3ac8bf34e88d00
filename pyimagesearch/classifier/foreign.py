"""Models that are not Keras 3 models, each made to look like one."""

import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from ..errors import InputError, first_line
from .inputs import declared_shape

Shape = tuple[int | None, ...]
Function = Callable[[Any], Any]
_PHOTO_SIDE = 224
_USUAL_SIDES = (_PHOTO_SIDE, 28, 32, 48, 64, 96, 128, 160, 192, 256, 299, 384)


class Foreign(keras.Model):
    """A function of tensors, which takes images of `shape`.

    smoothed: stands in for it where the gradient is to round each ReLU off.
    """

    def __init__(
        self,
        function: Function,
        shape: Shape | None,
        dtype: str = "float32",
        *,
        smoothed: Function | None = None,
        has_gradients: bool = True,
    ) -> None:
        super().__init__(dtype="float32")
        self.function, self.smoothed, self.has_gradients = function, smoothed, has_gradients
        self.inputs = [keras.Input(shape, dtype=dtype)] if shape else None
        self.built = True

    def __call__(self, x: tf.Tensor, training: bool = False) -> Any:
        return self.function(x)


def as_keras(model: Any, shape: Shape | None) -> keras.Model:
    """A Keras 2 model, a PyTorch module, or a function from images to scores."""
    if (torch := sys.modules.get("torch")) and isinstance(model, torch.nn.Module):
        from .pytorch import from_pytorch

        return from_pytorch(model, shape)
    if (keras2 := sys.modules.get("tf_keras")) and isinstance(model, keras2.Model):
        dtype = model.inputs[0].dtype.name if model.inputs else "float32"
        return Foreign(lambda x: model(x, training=False), declared_shape(model), dtype)
    if not callable(model) or inspect.isclass(model):
        raise InputError(
            f"a {type(model).__name__} is not a model; give a Keras model, a PyTorch module, or a "
            "function from a batch of images to their scores"
        )
    shape = shape or shape_taken(model)
    if _is_tensorflow(model, shape):
        return Foreign(model, shape)
    return Foreign(partial(outside_graph, model), shape, has_gradients=False)


def outside_graph(function: Function, x: tf.Tensor) -> tf.Tensor:
    """`function` on NumPy arrays, as a step in TensorFlow's graph."""

    def scores(images: np.ndarray) -> np.ndarray:
        outputs = function(images)
        is_wrapped = isinstance(outputs, list | tuple) and np.ndim(outputs[0]) == 2
        if is_wrapped and len(outputs) > 1:
            raise InputError(f"it has {len(outputs)} outputs; make it return only the scores")
        return np.array(outputs[0] if is_wrapped else outputs, np.float32)

    if tf.executing_eagerly():
        return tf.constant(_tried(scores, x.numpy()))
    with tf.init_scope():  # step out of the trace, in case the function uses TensorFlow
        like = _tried(scores, np.zeros((1, *x.shape[1:]), np.float32))
    return tf.ensure_shape(tf.numpy_function(scores, [x], tf.float32), [None, *like.shape[1:]])


def shape_taken(function: Function, channels: tuple[int, ...] = (3, 1)) -> Shape:
    """Found by trying. A model that takes several sizes gets None for its height and width."""
    problems = []

    def takes(side: int, depth: int) -> bool:
        try:
            function(np.zeros((1, side, side, depth), np.float32))
        except Exception as error:  # the user's code may raise anything
            problems.append(f"{type(error).__name__}: {first_line(error)}")
            return False
        return True

    for depth in channels:
        if sides := [*islice((side for side in _USUAL_SIDES if takes(side, depth)), 2)]:
            return (None, None, depth) if len(sides) > 1 else (sides[0], sides[0], depth)
    raise InputError(
        f"the model takes no image of a usual size ({problems[0]}); give its size as "
        "--input-shape HEIGHT WIDTH CHANNELS"
    )


def _is_tensorflow(function: Function, shape: Shape) -> bool:
    """Whether it can be traced, as `lambda x: model(x)[0]` can. It then has gradients."""
    spec = tf.TensorSpec([None, *(side or _PHOTO_SIDE for side in shape)])
    with suppress(Exception):
        return bool(tf.function(function, autograph=False).get_concrete_function(spec).outputs)
    return False


def _tried(function: Function, images: np.ndarray) -> np.ndarray:
    try:
        return function(images)
    except Exception as error:  # the user's code may raise anything
        raise InputError(first_line(error)) from error
