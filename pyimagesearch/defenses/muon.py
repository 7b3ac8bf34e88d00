"""An optimiser under which a new network learns to resist in far fewer epochs than under Adam.

A kernel's gradient is mostly a few strong directions. Muon gives the weak ones as long a step.
Jordan et al., "Muon: An optimizer for hidden layers in neural networks" (2024),
https://kellerjordan.github.io/posts/muon/. Keras's own leaves convolutions to Adam.
"""

from typing import Any

import tensorflow as tf

from ..speed.kernels import Adam

_POLYNOMIAL, _ROUNDS = (3.4445, -4.775, 2.0315), 3  # Jordan's, which lifts small values fastest
_AS_ADAM = 0.2  # the usual size of Adam's update, so that both can have one learning rate
_DECAY = 0.03  # of a kernel, for each unit of that rate
_WIDEST = 1024  # the cost grows with the cube of a kernel's shorter side


class Muon(Adam):
    """For hidden kernels. The last one, and all other weights, are left to Adam."""

    def build(self, variables: list) -> None:
        super().build(variables)
        self.hidden = [index for index, x in enumerate(variables) if x.name == "kernel"][:-1]

    def update_step(self, gradient: tf.Tensor, variable: tf.Variable, learning_rate: Any) -> None:
        index = self._get_variable_index(variable)
        sides = (variable.shape[:-1].num_elements(), *variable.shape[-1:])
        if index not in self.hidden or min(sides) > _WIDEST:
            return super().update_step(gradient, variable, learning_rate)
        momentum = self._momentums[index] + (1 - self.beta_1) * (gradient - self._momentums[index])
        self.assign(self._momentums[index], momentum)
        ahead = momentum + (1 - self.beta_1) * (gradient - momentum)  # Nesterov's
        step = _AS_ADAM * max(sides) ** 0.5 * orthogonalised(tf.reshape(ahead, sides))
        step = tf.reshape(step, variable.shape) + _DECAY * variable
        self.assign_sub(variable, tf.cast(learning_rate, variable.dtype) * step)


def orthogonalised(matrix: tf.Tensor) -> tf.Tensor:
    """With the same singular vectors, and singular values brought near 1 (Newton and Schulz)."""
    is_tall = matrix.shape[0] >= matrix.shape[1]
    gram = tf.matmul(matrix, matrix, transpose_a=is_tall, transpose_b=not is_tall)
    scale, one = tf.math.rsqrt(tf.linalg.trace(gram) + 1e-20), tf.eye(gram.shape[0])
    gram, total, (a, b, c) = gram * scale**2, one * scale, _POLYNOMIAL
    for _ in range(_ROUNDS):  # on the small side alone
        factor = a * one + b * gram + c * gram @ gram
        gram, total = factor @ gram @ factor, total @ factor
    return matrix @ total if is_tall else total @ matrix
