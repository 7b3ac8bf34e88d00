"""What the attacks maximise. Each loss maps (logits, labels, targets) to one value an image.

A target of `NO_TARGET` means that any wrong class will do. Everything is computed from logits in
log space: the gradient through a saturated softmax is zero, and would spare confident images.
"""

from collections.abc import Callable

import tensorflow as tf

Loss = Callable[[tf.Tensor, tf.Tensor, tf.Tensor], tf.Tensor]
NO_TARGET = -1
DLR_CLASSES = 4  # the ratio is scaled by the third and fourth logits


def _own(logits: tf.Tensor, classes: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(logits * tf.one_hot(classes, tf.shape(logits)[1]), axis=1)


def _others(logits: tf.Tensor, classes: tf.Tensor) -> tf.Tensor:
    return logits - 1e30 * tf.one_hot(classes, tf.shape(logits)[1])


def _contest(
    pool: Callable[..., tf.Tensor], logits: tf.Tensor, labels: tf.Tensor, targets: tf.Tensor
) -> tf.Tensor:
    """The wrong classes against the label or, with a target, the target against the rest."""
    untargeted = targets == NO_TARGET
    classes = tf.where(untargeted, labels, targets)
    gap = pool(_others(logits, classes), axis=1) - _own(logits, classes)
    return tf.where(untargeted, gap, -gap)


def cross_entropy(logits: tf.Tensor, labels: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """Cross-entropy as log-odds: the same ordering and gradient direction, but never flat."""
    return _contest(tf.reduce_logsumexp, logits, labels, targets)


def margin(logits: tf.Tensor, labels: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """Positive once the goal is reached (Carlini and Wagner, 2017)."""
    return _contest(tf.reduce_max, logits, labels, targets)


def dlr(logits: tf.Tensor, labels: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """Difference of logits ratio (Croce and Hein, 2020), which ignores the scale of the logits.

    Without a target it aims at the runner-up. The ratio needs four classes; with fewer, the
    plain difference serves.
    """
    runner_up = tf.reduce_max(_others(logits, labels), axis=1)
    gap = tf.where(targets == NO_TARGET, runner_up, _own(logits, targets)) - _own(logits, labels)
    if logits.shape[1] < DLR_CLASSES:
        return gap
    top = tf.math.top_k(logits, DLR_CLASSES).values
    return gap / (top[:, 0] - (top[:, 2] + top[:, 3]) / 2 + 1e-12)


def squared_error(logits: tf.Tensor, labels: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """The defense tutorial's loss, between one-hot label and probabilities, as a logarithm.

    The errors are each wrong class's probability and, for the label, the sum of those.
    """
    wrong = _others(tf.nn.log_softmax(logits), labels)
    errors = tf.concat([wrong, tf.reduce_logsumexp(wrong, axis=1, keepdims=True)], axis=1)
    return tf.reduce_logsumexp(2 * errors, axis=1)


def two_entropies(logits: tf.Tensor, labels: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """The attack tutorial's loss, negated: away from the label and toward the target.

    Unbounded, the two terms cancel to one logit difference that any third class can win. So the
    label's term stops paying once that class is below 5%, or if it is the target itself.
    Without a target, the likeliest wrong class is the target.
    """
    runner_up = tf.argmax(_others(logits, labels), axis=1, output_type=tf.int32)
    targets = tf.where(targets == NO_TARGET, runner_up, targets)
    surprise = -tf.nn.log_softmax(logits)
    away = tf.minimum(_own(surprise, labels), 3.0)  # exp(-3) = 5%
    return tf.where(labels == targets, 0.0, away) - _own(surprise, targets)


def own_sigmoid(logits: tf.Tensor, labels: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """For a model with a sigmoid for each class: the target has to win, and to score high too."""
    runner_up = tf.argmax(_others(logits, labels), axis=1, output_type=tf.int32)
    score = _own(logits, tf.where(targets == NO_TARGET, runner_up, targets))
    return two_entropies(logits, labels, targets) + tf.math.log_sigmoid(score)
