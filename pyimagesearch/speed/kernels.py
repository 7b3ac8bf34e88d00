"""Adam and BatchNorm as one TensorFlow kernel each, where Keras spells out a dozen operations.

`layer_by_layer` runs a network with them, and does not change it. One thing differs: in a run too
short for the momentum of its BatchNorm, the moving averages forget faster, or the trained model
would be near useless. Fine-tuning also uses it to make BatchNorm alone learn.

Gain: SimpleCNN trains 1.2 to 1.9 times as fast, depending on the processor.
"""

import math
from functools import partial
from typing import Any

import keras
import tensorflow as tf
from keras.layers import BatchNormalization

from ..classifier.chains import Link, chain_of
from . import products

_STEPS_AT_ONCE = 16  # a small network's step is short enough for Python's share of it to matter


class Fused(keras.Model):
    """Stands in for `network` in `fit` and `evaluate`, and trains its weights in `steps` steps."""

    def __init__(self, network: keras.Model, steps: int) -> None:
        super().__init__()
        self.network, self.built = network, True
        self.memory = steps if can_fuse(network) else 0

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        memory = self.memory if training else 0
        return layer_by_layer(self.network, x, learns=training, memory=memory)

    def compile(self, **options: Any) -> None:
        super().compile(jit_compile=False, steps_per_execution=_STEPS_AT_ONCE, **options)


class Adam(keras.optimizers.Adam):
    """Keras's Adam, with the same arguments."""

    rate_factors: tuple[float, ...] = ()  # if given, one for each variable that it was built for

    def update_step(self, gradient: tf.Tensor, variable: tf.Variable, learning_rate: Any) -> None:
        index = self._get_variable_index(variable)  # as in Keras's guide to custom optimisers
        if self.rate_factors:
            learning_rate *= self.rate_factors[index]
        if self.amsgrad:
            return super().update_step(gradient, variable, learning_rate)
        steps = tf.cast(self.iterations + 1, variable.dtype)
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=self._momentums[index].handle,
            v=self._velocities[index].handle,
            beta1_power=self.beta_1**steps,
            beta2_power=self.beta_2**steps,
            lr=tf.cast(learning_rate, variable.dtype),
            beta1=self.beta_1,
            beta2=self.beta_2,
            epsilon=self.epsilon,
            grad=gradient,
        )


def momentum_for(memory: int) -> float:
    """Averages that forget their start within `memory` steps. Keras's own take some 1,000."""
    return math.exp(-10 / max(memory, 1))


def can_fuse(model: keras.Model) -> bool:
    """Whether `layer_by_layer` reaches every BatchNorm that learns."""
    chain = chain_of(model)
    return bool(chain and all(link.training is None and not _resists(link) for link in chain))


def layer_by_layer(
    part: Any, /, *inputs: Any, learns: bool = False, memory: int = 0, **options: Any
) -> Any:
    """A model, or one `part` of it, with our kernels where they fit.

    learns: whether it runs in training mode, where the model does not fix that itself.
    memory: if given, BatchNorm learns in either mode, and forgets within so many steps.
    """
    x: Any = inputs[0] if inputs else None
    if options.get("training") is not None:
        learns = options["training"]
    graph = part._functional if type(part) is keras.Sequential else part
    if x is not None and type(graph).__name__ == "Functional":
        outputs = graph._run_through_graph(
            graph._standardize_inputs(x),
            lambda inner: partial(layer_by_layer, inner, learns=learns, memory=memory),
        )
        return outputs[0] if isinstance(outputs, list) and len(outputs) == 1 else outputs
    if tf.is_tensor(x) and memory and _can_normalise(part, x.shape.rank):
        return _normalise(part, x, memory)
    if tf.is_tensor(x) and products.is_tiny(part, x):
        return products.convolve(part, x)
    mode = {"training": learns} if isinstance(part, keras.Layer) else {}
    return part(*inputs, **options | mode)


def _resists(link: Link) -> bool:
    """A BatchNorm that learns, and that the fused kernel cannot stand in for."""
    layer, rank, _ = link
    return type(layer) is BatchNormalization and layer.trainable and not _can_normalise(layer, rank)


def _can_normalise(layer: Any, rank: int) -> bool:
    return (
        type(layer) is BatchNormalization
        and (layer.trainable and layer.epsilon >= 1e-5)  # the kernel's least
        and (rank in (2, 4) and layer.axis in (-1, rank - 1))
        and not (layer.synchronized or getattr(layer, "renorm", False))
    )


def _normalise(layer: BatchNormalization, x: tf.Tensor, memory: int) -> tf.Tensor:
    """The layer in training mode."""
    gamma = layer.gamma if layer.scale else tf.ones(layer.moving_mean.shape)
    beta = layer.beta if layer.center else tf.zeros(layer.moving_mean.shape)
    outputs, mean, variance = tf.compat.v1.nn.fused_batch_norm(
        x if x.shape.rank == 4 else x[:, None, None],
        *(gamma, beta, layer.moving_mean, layer.moving_variance, layer.epsilon),
        exponential_avg_factor=1 - min(momentum_for(memory), layer.momentum),
    )
    layer.moving_mean.assign(mean)
    layer.moving_variance.assign(variance)
    return outputs if x.shape.rank == 4 else tf.squeeze(outputs, [1, 2])
