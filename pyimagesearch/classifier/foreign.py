"""Models that are not Keras 3 models, each made to look like one."""

import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import islice, product
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from ..errors import InputError
from .inputs import declared_shape

Shape = tuple[int | None, ...]
Function = Callable[[Any], Any]
_USUAL_SIDES = (224, 28, 32, 48, 64, 96, 128, 160, 192, 256, 299, 384)
_LAYOUTS = (
    lambda side, depth: (side, side, depth),
    lambda side, depth: (depth, side, side),
    lambda side, depth: (side * side * depth,),
)


class SeveralOutputs(InputError):
    """No other size of image would mend this."""


class Foreign(keras.Model):
    """A function of tensors, which takes images of `shape`.

    smoothed: stands in for it where the gradient is to round each ReLU off.
    batch_size: 1 where it takes no other.
    get_weights: lists them as arrays, where they can be known.
    """

    def __init__(
        self,
        function: Function,
        shape: Shape | None,
        dtype: str = "float32",
        *,
        smoothed: Function | None = None,
        has_gradients: bool = True,
        batch_size: int | None = None,
        get_weights: Callable[[], list[np.ndarray]] = list,
    ) -> None:
        super().__init__(dtype="float32")
        self.function, self.smoothed, self.has_gradients = function, smoothed, has_gradients
        self.inputs = [keras.Input(shape, dtype=dtype)] if shape else None
        self.batch_size, self.get_weights, self.built = batch_size, get_weights, True

    def __call__(self, x: tf.Tensor, training: bool = False) -> Any:
        return self.function(x)


def as_keras(model: Any, shape: Shape | None) -> keras.Model:
    """A Keras 2 model, a PyTorch module, or a function from images to scores."""
    if (torch := sys.modules.get("torch")) and isinstance(model, torch.nn.Module):
        from .pytorch import from_pytorch

        return from_pytorch(model, shape)
    if (keras2 := sys.modules.get("tf_keras")) and isinstance(model, keras2.Model):
        dtype = model.inputs[0].dtype.name if model.inputs else "float32"
        run = partial(model, training=False)
        return Foreign(run, declared_shape(model), dtype, get_weights=model.get_weights)
    if not callable(model) or inspect.isclass(model):
        raise InputError(
            f"a {type(model).__name__} is not a model; give a Keras model, a PyTorch module, or a "
            "function from a batch of images to their scores"
        )
    shape, batch_size = what_it_takes(partial(_scores, model), shape)
    if _is_tensorflow(model, shape, batch_size):
        return Foreign(model, shape, batch_size=batch_size)
    scores = partial(outside_graph, partial(_scores, model))
    return Foreign(scores, shape, has_gradients=False, batch_size=batch_size)


def outside_graph(function: Function, x: tf.Tensor) -> tf.Tensor:
    """`function`, from NumPy images to float32 (n, outputs), as a step in TensorFlow's graph."""
    images = x.numpy() if tf.executing_eagerly() else np.zeros((1, *x.shape[1:]), np.float32)
    try:
        with tf.init_scope():  # step out of any trace, in case the function uses TensorFlow
            scores = function(images)
    except Exception as error:  # the user's code may raise anything
        raise InputError(_summary(error)) from error
    if tf.executing_eagerly():
        return tf.constant(scores)
    return tf.ensure_shape(tf.numpy_function(function, [x], tf.float32), [None, scores.shape[1]])


def only_output(outputs: Any, images: int) -> Any:
    """As (images, scores), out of any wrapping. For arrays, and for PyTorch's tensors."""
    outputs = getattr(outputs, "logits", outputs)  # as the Transformers library returns them
    if isinstance(outputs, dict | list | tuple):
        parts = [*outputs.values()] if isinstance(outputs, dict) else outputs
        if len(parts) > 1:
            raise SeveralOutputs(f"the model has {len(parts)} outputs; return only the scores")
        (outputs,) = parts
    was_squeezed = images == 1 and len(outputs.shape) < 2
    if not was_squeezed and outputs.shape[0] != images:  # as from `x.view(-1, 784)`
        raise InputError(f"it gives {outputs.shape[0]} rows of scores for {images} images")
    return outputs.reshape(images, -1)


def what_it_takes(function: Function, shape: Shape | None) -> tuple[Shape, int | None]:
    """By trying: its shape, with None where it takes several sizes, and any fixed batch size."""
    problems = []

    def takes(count: int, shape: Shape) -> bool:
        try:
            for images in {count, 1}:
                function(np.zeros((images, *shape), np.float32))
        except SeveralOutputs:
            raise
        except Exception as error:  # the user's code may raise anything
            problems.append(_summary(error))
            return False
        return True

    for count, batch_size in ((2, None), (1, 1)):
        if shape and takes(count, shape):
            return shape, batch_size
        for layout, depth in () if shape else product(_LAYOUTS, (3, 1)):
            shapes = (layout(side, depth) for side in _USUAL_SIDES)
            if found := [*islice(filter(partial(takes, count), shapes), 2)]:
                agreed = zip(found[0], found[-1], strict=True)
                return tuple(a if a == b else None for a, b in agreed), batch_size
    raise InputError(
        f"the model takes no image of {shape or 'a usual size'}: {problems[0]}. Give its size as "
        "--input-shape H W C. A plain function gets NumPy arrays, so put PyTorch code in a Module"
    )


def _scores(function: Function, images: np.ndarray) -> np.ndarray:
    outputs = function(images)
    is_nested = isinstance(outputs, dict) or (
        isinstance(outputs, list | tuple) and np.ndim(outputs[0]) > 1
    )
    arrays = [*map(np.asarray, tf.nest.flatten(outputs))] if is_nested else np.asarray(outputs)
    return only_output(arrays, len(images)).astype(np.float32)


def _is_tensorflow(function: Function, shape: Shape, batch_size: int | None) -> bool:
    """Whether it can be traced, as `lambda x: model(x)[0]` can. It then has gradients."""
    spec = tf.TensorSpec([batch_size, *(side or _USUAL_SIDES[0] for side in shape)])
    with suppress(Exception):
        return bool(
            tf.function(lambda x: function(x), autograph=False).get_concrete_function(spec).outputs
        )
    return False


def _summary(error: Exception) -> str:
    return " ".join(str(error).split())[:300] or type(error).__name__
