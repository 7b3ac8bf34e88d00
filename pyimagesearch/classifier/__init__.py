"""The one view of a model: float32 RGB images in 0-1 go in, logits come out."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..errors import InputError, first_line
from ..images.arrays import is_channels_first, square_shape
from ..speed.imports import keras, tf
from ..speed.traces import compiled, in_batches, traced
from .heads import Head, head_of, is_distribution, logits_of
from .inputs import declared_shape, input_range_of

_USUAL_PHOTO = (224, 224, 3)  # for a model that takes any size
_WORTH_COMPILING = 8  # images


def check_finite(scores: Any) -> None:
    if not np.isfinite(scores).all():
        raise InputError("the model's outputs are NaN or infinite; check its weights and range")


class Classifier:
    """A Keras image classifier as attacks see it. The model is never changed.

    model: has one image input, and one score for each class or a single sigmoid.
    input_range: its values for black and white, such as (0, 255), unless it records them.
    preprocess: applied after that scaling, such as `keras.applications.resnet50.preprocess_input`.
    batch_size: how many images it gets at a time; by default chosen from their size.
    """

    def __init__(
        self,
        model: keras.Model,
        input_range: tuple[float, float] | None = None,
        *,
        preprocess: Callable[[tf.Tensor], tf.Tensor] | None = None,
        batch_size: int | None = None,
    ) -> None:
        self.model, self.preprocess, self.batch_size = model, preprocess, batch_size
        self.input_range = input_range_of(model, input_range)
        self._input_shape = declared_shape(model)

    @property
    def image_shape(self) -> tuple[int | None, ...]:
        """(height, width, channels), with None where the model takes any size."""
        shape = self._input_shape or (None, None, None)
        if len(shape) == 1:
            return square_shape(shape[0] or 0) or (None, None, None)
        if len(shape) == 2:
            return (*shape, 1)
        return (*shape[1:], shape[0]) if is_channels_first(shape) else shape

    @property
    def takes_rows(self) -> bool:
        """Whether the model takes each image as one flat vector."""
        return len(self._input_shape or ()) == 1

    @property
    def photo_shape(self) -> tuple[int, ...]:
        """The shape that photos are brought to."""
        shape = tuple(a or b for a, b in zip(self.image_shape, _USUAL_PHOTO, strict=False))
        if len(self.image_shape) != 3 or shape[2] not in (1, 3):
            raise InputError(f"the model takes {self._input_shape}, not a grey or RGB image")
        return shape

    @property
    def classes(self) -> int:
        """How many classes the model tells apart. One output stands for two."""
        shape = getattr(self.model, "output_shape", None)
        if isinstance(shape, tuple) and len(shape) == 2:
            return max(shape[1], 2)
        return self.logits(np.zeros((1, *self.photo_shape))).shape[1]

    def probabilities(self, images: np.ndarray) -> np.ndarray:
        """(n, classes). Where the model gives scores in 0-1, these are its own."""
        outputs = self.outputs(images)
        if is_distribution(outputs) or self._head(images) is not Head.LOGITS:
            return outputs if outputs.shape[1] > 1 else np.hstack([1 - outputs, outputs])
        return tf.nn.softmax(self.logits(images)).numpy()

    def predict(self, images: np.ndarray) -> np.ndarray:
        """The unmodified model's class for each image, or -1 for NaN. This judges success."""
        outputs = self.outputs(images)
        classes = (outputs if outputs.shape[1] > 1 else self.logits(images)).argmax(axis=1)
        return np.where(np.isnan(outputs).any(axis=1), -1, classes)

    def outputs(self, images: np.ndarray) -> np.ndarray:
        """What the model itself returns: (n, outputs)."""
        try:
            if len(images) < _WORTH_COMPILING:
                return in_batches(self._call, (np.asarray(images, np.float32),), self.batch_size)
            return compiled(Classifier._call)(self, images)
        except (ValueError, tf.errors.InvalidArgumentError) as error:
            raise InputError(
                f"the model cannot classify images of shape {images.shape[1:]}: {first_line(error)}"
            ) from error

    @compiled
    def logits(self, images: Any) -> Any:
        """(n, classes), for NumPy images. One output z becomes the two logits (0, z)."""
        return self.forward(images)

    def forward(self, x: tf.Tensor, *, smooth: bool = False) -> tf.Tensor:
        """The same for a tensor, under a tape. `smooth` rounds each ReLU off in the gradient."""
        from .gradients import recorded

        if tf.executing_eagerly():  # the logits behind a softmax are found in a graph
            return tf.function(partial(self.forward, smooth=smooth)).get_concrete_function(x)(x)
        return recorded(self.forward_with, x, smooth)

    def forward_with(self, x: tf.Tensor, run: Callable[..., Any] | None = None) -> tf.Tensor:
        """The logits when `run`, such as a training pass, stands in for the model's own call."""
        outputs = self._call(x, run)
        logits = logits_of(outputs, head_of(outputs, partial(self._on_noise, x)))
        return logits if logits.shape[1] > 1 else tf.concat([tf.zeros_like(logits), logits], axis=1)

    def has_sigmoids(self, images: Any) -> bool:
        """Whether the model scores each of several classes on its own, from 0 to 1."""
        last = getattr(self.model.layers[-1], "activation", None) if self.model.layers else None
        if last is keras.activations.softmax:  # which spares a large model a trace
            return False
        return self._head(images) is Head.SIGMOID and self._on_noise(images).shape[1] > 1

    def prepare(self, x: tf.Tensor) -> tf.Tensor:
        """0-1 images in the range and layout of the model's input."""
        (low, high), shape = self.input_range, self._input_shape
        if (low, high) != (0, 1):
            x = x * (high - low) + low
        if self.preprocess:
            x = self.preprocess(x)
        if shape and "int" in self.model.inputs[0].dtype:  # its own cast would turn 4.9999 into 4
            x = tf.round(x)
        if shape is None or x.shape[1:].is_compatible_with(shape):
            return x
        if is_channels_first(shape):
            return tf.transpose(x, [0, 3, 1, 2])
        same_size = x.shape[1:].num_elements() == tf.TensorShape(shape).num_elements()
        if len(shape) != x.shape.rank - 1 and same_size:
            return tf.reshape(x, [-1, *shape])
        raise InputError(f"it takes {shape}")

    def _call(self, x: tf.Tensor, run: Callable[..., Any] | None = None) -> tf.Tensor:
        x = self.prepare(x)
        outputs = tf.nest.flatten(run(x) if run else self.model(x, training=False))
        if len(outputs) != 1 or sum(side != 1 for side in outputs[0].shape[1:]) > 1:
            raise InputError("it must have one output, with one score for each class")
        width = outputs[0].shape[1:].num_elements()
        return tf.reshape(tf.cast(outputs[0], tf.float32), [-1, width])

    def _head(self, images: Any) -> Head:
        with tf.init_scope():  # step out of any trace
            like = np.zeros((1, *images.shape[1:]), np.float32)
            (outputs,) = traced(Classifier._call, self, like).outputs
        return head_of(outputs, partial(self._on_noise, images))

    def _on_noise(self, like: Any) -> np.ndarray:
        with tf.init_scope():  # step out of any trace, to see values
            return self.outputs(np.random.default_rng(0).random((4, *like.shape[1:]), np.float32))
