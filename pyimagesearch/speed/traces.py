"""`@compiled` is `tf.function` for a function of a model, with batching, and NumPy in and out.

Gain: FGSM on one digit at a time is 9 times as fast as eager code. To step through such a
function, or print its tensors, call `tf.config.run_functions_eagerly(True)` first.
"""

import functools
import math
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .imports import keras, tf
from .processor import padded

_VALUES_PER_BATCH = 1_280_000  # eight photos
_MAX_BATCH = 256

# For each model: which parts it had, and what was traced then. None of it holds the model.
_traces: weakref.WeakKeyDictionary[keras.Model, tuple] = weakref.WeakKeyDictionary()
_tracing = threading.RLock()


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """For `function(classifier, images, *arrays, **settings)`, with one array row an image."""

    @functools.wraps(function)
    def run(classifier: Any, images: np.ndarray, *more: np.ndarray, **settings: Any) -> Any:
        arrays = (np.asarray(images, np.float32), *more)
        if tf.config.functions_run_eagerly():
            return in_batches(functools.partial(function, classifier, **settings), arrays)
        trace = traced(function, classifier, *arrays, **settings)
        return in_batches(trace, arrays, classifier.batch_size)

    return run


def traced(function: Callable[..., Any], classifier: Any, *arrays: Any, **settings: Any) -> Any:
    """A trace reads the current weights, and is made again after any other edit of the model."""
    with _tracing:
        return _traced(function, classifier, arrays, settings)


def _traced(function: Callable[..., Any], classifier: Any, arrays: tuple, settings: dict) -> Any:
    model, kinds = classifier.model, tuple((array.shape[1:], array.dtype) for array in arrays)
    identities, _, known = _traces.get(model, ([], [], {}))
    if identities != [*map(id, _parts(model))]:
        known = {}
    key = (function, kinds, classifier.pipeline, *settings.items())
    if key not in known:
        if not model.built:  # weights that are made inside a trace cannot be used outside it
            with model.distribute_strategy.scope():
                classifier.outputs(arrays[0][:1])
        bound = tf.function(lambda *x: function(classifier, *x, **settings), autograph=False)
        specs = (tf.TensorSpec([None, *shape], dtype) for shape, dtype in kinds)
        known[key] = bound.get_concrete_function(*specs)
        parts = _parts(model)
        numbers = [part for part in parts if isinstance(part, int | float | str)]
        _traces[model] = [*map(id, parts)], numbers, known  # held, so that no id is used again
    return known[key]


@contextmanager
def in_full_precision() -> Iterator[None]:
    """Without TensorFloat-32, with which many GPUs keep only 10 bits of each factor."""
    before = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(before)


def in_batches(run: Callable[..., Any], arrays: tuple, size: int | None = None) -> Any:
    count, fitting = len(arrays[0]), _VALUES_PER_BATCH // math.prod(arrays[0].shape[1:])
    size = size or min(max(fitting, padded(1)), _MAX_BATCH)
    batches: list[Any] = [slice(start, start + size) for start in range(0, count, size)]
    if (rest := count % size) and (length := min(padded(rest), size)) > rest:
        batches[-1] = np.minimum(count - rest + np.arange(length), count - 1)  # the last, repeated
    with in_full_precision():
        parts = [run(*(tf.constant(array[rows]) for array in arrays)) for rows in batches]
    if not isinstance(parts[0], tuple):
        return np.concatenate([part.numpy() for part in parts])[:count]
    outputs = zip(*parts, strict=True)
    return [np.concatenate([x.numpy() for x in pieces])[:count] for pieces in outputs]


def _parts(layer: keras.Layer) -> list:
    """All of a model but the values of its weights: its layers, their attributes and variables."""
    parts = [*vars(layer).values(), *layer._trainable_variables]
    for inner in layer._layers:
        parts += _parts(inner)
    return parts
