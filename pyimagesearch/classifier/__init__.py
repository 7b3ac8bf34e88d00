"""The one view of a model: float32 RGB images in 0-1 go in, logits come out."""

import math
import weakref
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from ..errors import BadPhoto, InputError, first_line
from ..images.arrays import is_channels_first, square_shape
from ..losses import Loss
from ..speed.convolutions import input_gradient
from .heads import Head, head_of, is_distribution, logits_of
from .inputs import input_range_of

Function = Callable[[tf.Tensor], tf.Tensor]

NOT_FINITE = "the model's outputs are NaN or infinite; check its weights and input range"

_VALUES_PER_BATCH = 1_280_000  # eight photos
_MAX_BATCH = 256

# Traced functions live as long as their model and read its current weights, so a new Classifier
# of a known model costs nothing. They hold no reference to the model.
_traces: weakref.WeakKeyDictionary[keras.Model, dict[Hashable, Any]] = weakref.WeakKeyDictionary()


@contextmanager
def full_precision() -> Iterator[None]:
    """Without TensorFloat-32, with which many GPUs keep only 10 bits of each factor."""
    before = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(before)


class Classifier:
    """A Keras image classifier as attacks see it. The model is never changed.

    `input_range` is what the model expects for black and white, such as (0, 255). It may be left
    out for a model that records it. A model that needs more than scaling takes `preprocess`, such
    as `keras.applications.resnet50.preprocess_input`, which is applied after the scaling.
    """

    def __init__(
        self,
        model: keras.Model,
        input_range: tuple[float, float] | None = None,
        *,
        preprocess: Function | None = None,
        batch_size: int | None = None,
    ) -> None:
        self.model = model
        self.input_range = input_range_of(model, input_range)
        self.preprocess = preprocess
        self.batch_size = batch_size
        # None for a subclassed model, which declares no shape
        self._input_shape = _declared_shape(model)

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
        """The shape that photos are brought to. Where the model takes any, it is ResNet's."""
        shape = tuple(a or b for a, b in zip(self.image_shape, (224, 224, 3), strict=False))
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
        if not np.isfinite(outputs).all():
            raise BadPhoto(NOT_FINITE)
        if is_distribution(outputs) or self._head(images.shape[1:]) is not Head.LOGITS:
            return outputs if outputs.shape[1] > 1 else np.hstack([1 - outputs, outputs])
        return tf.nn.softmax(self.logits(images)).numpy()

    def predict(self, images: np.ndarray) -> np.ndarray:
        """The unmodified model's class for each image, or -1 for NaN. This judges success."""
        outputs = self.outputs(images)
        classes = (outputs if outputs.shape[1] > 1 else self.logits(images)).argmax(axis=1)
        return np.where(np.isnan(outputs).any(axis=1), -1, classes)

    def has_sigmoids(self, image_shape: tuple[int, ...]) -> bool:
        """Whether the model scores each of several classes on its own, from 0 to 1."""
        if keras.activations.softmax in [
            getattr(x, "activation", None) for x in self.model.layers[-1:]
        ]:
            return False  # which spares a large model a trace
        return self._head(image_shape) is Head.SIGMOID and self._on_noise(image_shape).shape[1] > 1

    def outputs(self, images: np.ndarray) -> np.ndarray:
        """What the model itself returns: (n, outputs)."""

        def call(x: tf.Tensor) -> list[tf.Tensor]:
            return [self._call(x)]

        try:
            few = len(images) < 8  # too few to repay compiling
            return self._batched(
                call if few else self._trace("outputs", images.shape[1:], call), images
            )[0]
        except (ValueError, tf.errors.InvalidArgumentError) as error:
            raise InputError(
                f"the model cannot classify images of shape {images.shape[1:]}: {first_line(error)}"
            ) from error

    def logits(self, images: np.ndarray) -> np.ndarray:
        """(n, classes), compiled. One output z becomes the two logits (0, z)."""
        run = self._trace("logits", images.shape[1:], lambda x: [self.forward(x)])
        return self._batched(run, images)[0]

    def gradient(
        self,
        loss: Loss,
        images: np.ndarray,
        labels: np.ndarray,
        targets: np.ndarray,
        *,
        smooth: bool = False,
    ) -> list[np.ndarray]:
        """Logits, each image's loss, and that loss's gradient, compiled.

        `smooth` rounds off each ReLU's corner, in the gradient only.
        """

        def measure(x: tf.Tensor, labels: tf.Tensor, targets: tf.Tensor) -> Any:
            return input_gradient(self.forward, lambda z: loss(z, labels, targets), x, smooth)

        run = self._trace(
            (loss, smooth), images.shape[1:], measure, *[tf.TensorSpec([None], tf.int32)] * 2
        )
        return self._batched(run, images, labels.astype(np.int32), targets.astype(np.int32))

    def forward(self, x: tf.Tensor, run: Function | None = None) -> tf.Tensor:
        """The logits of one batch, inside a `tf.function`. `run` replaces the inference call."""
        outputs = self._call(x, run)
        logits = logits_of(outputs, head_of(outputs, lambda: self._on_noise(x.shape[1:])))
        return logits if logits.shape[1] > 1 else tf.concat([tf.zeros_like(logits), logits], axis=1)

    def prepare(self, x: tf.Tensor) -> tf.Tensor:
        """0-1 images in the range and layout of the model's input."""
        low, high = self.input_range
        if (low, high) != (0, 1):
            x = x * (high - low) + low
        if self.preprocess:
            x = self.preprocess(x)
        shape = self._input_shape
        if shape and "int" in self.model.inputs[0].dtype:  # its own cast would turn 4.9999 into 4
            x = tf.round(x)
        if shape is None or x.shape[1:].is_compatible_with(shape):
            return x
        if is_channels_first(shape):
            return tf.transpose(x, [0, 3, 1, 2])
        if len(shape) != x.shape.rank - 1 and x.shape[1:].num_elements() == _size(shape):
            return tf.reshape(x, [-1, *shape])
        raise InputError(f"it takes {shape}")

    def _call(self, x: tf.Tensor, run: Function | None = None) -> tf.Tensor:
        x = self.prepare(x)
        outputs = tf.nest.flatten(run(x) if run else self.model(x, training=False))
        if len(outputs) != 1 or sum(side != 1 for side in outputs[0].shape[1:]) > 1:
            raise InputError("it must have one output, with one score for each class")
        width = outputs[0].shape[1:].num_elements()
        return tf.reshape(tf.cast(outputs[0], tf.float32), [-1, width])

    def _head(self, image_shape: tuple[int, ...]) -> Head:
        (outputs,) = self._trace("outputs", image_shape, lambda x: [self._call(x)]).outputs
        return head_of(outputs, lambda: self._on_noise(image_shape))

    def _on_noise(self, image_shape: Any) -> np.ndarray:
        with tf.init_scope():  # step out of any trace, to see values
            return self.outputs(np.random.default_rng(0).random((4, *image_shape), np.float32))

    def _trace(
        self,
        name: Hashable,
        shape: tuple[int, ...],
        function: Callable[..., Any],
        *more: tf.TensorSpec,
    ) -> Any:
        known = _traces.setdefault(self.model, {})
        key = (name, shape, self.input_range, self.preprocess)
        if key not in known:
            spec = tf.TensorSpec([None, *shape], tf.float32)
            known[key] = tf.function(function, autograph=False).get_concrete_function(spec, *more)
        return known[key]

    @full_precision()
    def _batched(
        self, run: Callable[..., Any], images: np.ndarray, *more: np.ndarray
    ) -> list[np.ndarray]:
        arrays = (np.asarray(images, np.float32), *more)
        fitting = _VALUES_PER_BATCH // math.prod(images.shape[1:])
        size = self.batch_size or min(max(fitting, 1), _MAX_BATCH)
        results = [
            run(*(tf.constant(array[start : start + size]) for array in arrays))
            for start in range(0, len(images), size)
        ]
        return [
            np.concatenate([part.numpy() for part in parts]) for parts in zip(*results, strict=True)
        ]


def _declared_shape(model: keras.Model) -> tuple[int | None, ...] | None:
    inputs = getattr(model, "inputs", None)
    if inputs and len(inputs) > 1:
        raise InputError(
            f"the model has {len(inputs)} inputs; wrap it so that it takes only images"
        )
    return tuple(inputs[0].shape[1:]) if inputs else None


def _size(shape: tuple[int | None, ...]) -> int | None:
    return tf.TensorShape(shape).num_elements()
