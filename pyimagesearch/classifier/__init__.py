"""The one interface to a model: float32 RGB images in 0-1 go in, logits come out."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from ..datasets.class_lists import as_names
from ..errors import InputError, first_line
from ..images import check_crop
from ..images.arrays import is_channels_first, square_shape, with_channels_last
from ..images.pipeline import PIXELS, Pipeline, declared
from ..speed.imports import keras, tf
from ..speed.traces import compiled, in_batches, traced
from . import backbones
from .heads import Head, head_of, is_distribution, logits_of
from .inputs import built_shape, declared_shape, is_ours, recorded_range

USUAL_PHOTO = (224, 224, 3)  # for a model that takes any size
_WORTH_COMPILING = 8  # images, in all


class UnknownRange(InputError):
    """The model's pipeline is neither given nor recorded."""


def check_finite(scores: Any) -> None:
    if not np.isfinite(scores).all():
        raise InputError("the model's outputs are NaN or infinite; check its weights and range")


class Classifier:
    """An image classifier as attacks see it. The model is never changed.

    model: a Keras model, a PyTorch module, or a function from a batch of images to their scores.
        It has one score for each class, or a single sigmoid.
    input_range: its values for black and white, such as (0, 255), unless it records them.
    preprocess: "caffe", "tf" or "torch", as in Keras; or a function to apply after that scaling.
    mean, std: of each channel of 0-1 RGB pixels, for a model that takes them standardised.
    bgr: whether it was trained on OpenCV's order of channels.
    crop: photos keep their proportions, and it sees this central part. By default they stretch.
    input_shape: (height, width, channels), for a model that does not declare it.
    insist: go on even if another pipeline looks right.
    names: of its classes: a list, a dictionary, or a file as for `--classes`.
    batch_size: how many images it gets at a time; by default chosen from their size.
    """

    def __init__(
        self,
        model: Any,
        input_range: Sequence[float] | None = None,
        *,
        preprocess: str | Callable[[tf.Tensor], tf.Tensor] | None = None,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        bgr: bool = False,
        crop: float | None = None,
        input_shape: Sequence[int] | None = None,
        insist: bool = False,
        names: Any = (),
        batch_size: int | None = None,
    ) -> None:
        shape = tuple(input_shape) if input_shape else None
        if not isinstance(model, keras.Model):
            from .foreign import as_keras

            model = as_keras(model, shape)
        self.model, self.crop, self.insist = model, check_crop(crop), insist
        self.names = as_names(names)
        self.stand_in: Callable[..., Any] | None = None  # a faster way to its gradient, in training
        self.batch_size = batch_size or getattr(model, "batch_size", None)
        self._input_shape, self._classified = declared_shape(model), 0
        if shape and None in self.image_shape:
            self._input_shape = shape
        elif shape not in (None, self.image_shape, self._input_shape):
            raise InputError(f"the model takes {self.image_shape}; leave out --input-shape")

        scaling = declared(input_range, preprocess, mean, std) or self._recorded(preprocess)
        self.pipeline = replace(scaling, bgr=bgr)
        if is_ours(model) and (self.pipeline.input_range, self.pipeline.mean) != ((0, 1), ()):
            raise InputError(
                "the model records that it takes 0-1 images; leave out the input range"
            )

    def _recorded(self, preprocess: Any) -> Pipeline:
        """Accuracy cannot always tell ranges apart, so we never guess."""
        if known := recorded_range(self.model):
            return Pipeline(known, preprocess=preprocess)
        pixels, usual = self.fed(PIXELS), None
        if self._input_shape and self.has_gradients and not preprocess:
            if backbones.preprocesses_inside(pixels):
                return pixels.pipeline
            usual = pixels.backbone()
        raise UnknownRange(
            "the model does not record its pixel range, and a guess could give a wrong result; "
            "say how it was trained, as in --input-range 0 1, --input-range 0 255, "
            "--preprocess caffe, or --mean and --std (in Python, input_range= and so on)"
            + (f". Its {usual[0]} usually takes {usual[1].flags()}" if usual else "")
        )

    def fed(self, pipeline: Pipeline) -> Self:
        """The same model behind another pipeline."""
        other = copy.copy(self)
        other.pipeline = pipeline
        return other

    def backbone(self) -> tuple[str, Pipeline] | None:
        """The network of `keras.applications` that the model is built on, with its pipeline."""
        like = np.zeros((1, *self.photo_shape), np.float32)
        return backbones.backbone_of(traced(Classifier.call, self, like).graph)

    def check_declaration(self) -> None:
        """Refuse a pipeline that the model's own graph contradicts, unless the caller insists."""
        if not self.insist and (objection := backbones.objection(self)):
            reason, better = objection
            raise InputError(
                f"the model {reason}, which does not go with {self.pipeline.flags()}; use "
                f"{better.flags()} or, if it was really trained that way, add --insist"
            )

    @property
    def input_range(self) -> tuple[float, float]:
        return self.pipeline.input_range

    @property
    def has_gradients(self) -> bool:
        """False for a function that only returns scores."""
        return getattr(self.model, "has_gradients", True)

    @property
    def image_shape(self) -> tuple[int | None, ...]:
        """(height, width, channels), with None where the model takes any size."""
        shape = self._input_shape or (None, None, None)
        if len(shape) == 1:
            return square_shape(shape[0] or 0) or (None, None, None)
        return (*shape, 1) if len(shape) == 2 else with_channels_last(shape)

    @property
    def takes_rows(self) -> bool:
        """Whether the model takes each image as one flat vector."""
        return len(self._input_shape or ()) == 1

    @property
    def photo_shape(self) -> tuple[int, ...]:
        """The shape that photos are brought to."""
        usual = (not self._input_shape and built_shape(self.model)) or USUAL_PHOTO
        shape = tuple(a or b for a, b in zip(self.image_shape, usual, strict=False))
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
        self._classified += len(images)
        try:
            if self._classified < _WORTH_COMPILING:
                return in_batches(self.call, (np.asarray(images, np.float32),), self.batch_size)
            return compiled(Classifier.call)(self, images)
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
        run = getattr(self.model, "smoothed", None) if smooth else self.stand_in  # PyTorch smooths
        return recorded(partial(self.forward_with, run=run), x, smooth, self.has_gradients)

    def forward_with(self, x: tf.Tensor, run: Callable[..., Any] | None = None) -> tf.Tensor:
        """The logits when `run`, such as a training pass, stands in for the model's own call."""
        outputs = self.call(x, run)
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
        x, shape, inputs = self.pipeline(x), self._input_shape, getattr(self.model, "inputs", None)
        if inputs and "int" in inputs[0].dtype:  # its own cast would turn 4.9999 into 4
            x = tf.round(x)
        if shape is None or x.shape[1:].is_compatible_with(shape):
            return x
        if is_channels_first(shape):
            return tf.transpose(x, [0, 3, 1, 2])
        same_size = x.shape[1:].num_elements() == tf.TensorShape(shape).num_elements()
        if len(shape) != x.shape.rank - 1 and same_size:
            return tf.reshape(x, [-1, *shape])
        raise InputError(f"it takes {shape}")

    def call(self, x: tf.Tensor, run: Callable[..., Any] | None = None) -> tf.Tensor:
        """`outputs`, for a tensor."""
        x = self.prepare(x)
        outputs = tf.nest.flatten(run(x) if run else self.model(x, training=False))
        if len(outputs) != 1 or sum(side != 1 for side in outputs[0].shape[1:]) > 1:
            raise InputError("it must have one output, with one score for each class")
        width = outputs[0].shape[1:].num_elements()
        return tf.reshape(tf.cast(outputs[0], tf.float32), [-1, width])

    def _head(self, images: Any) -> Head:
        with tf.init_scope():  # step out of any trace
            like = np.zeros((1, *images.shape[1:]), np.float32)
            (outputs,) = traced(Classifier.call, self, like).outputs
        return head_of(outputs, partial(self._on_noise, images))

    def _on_noise(self, like: Any) -> np.ndarray:
        with tf.init_scope():  # step out of any trace, to see values
            return self.outputs(np.random.default_rng(0).random((4, *like.shape[1:]), np.float32))
