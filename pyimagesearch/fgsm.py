"""The defense tutorial's attack: the Fast Gradient Sign Method (Goodfellow et al., 2015)."""

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from .classifier import Classifier
from .datasets.splits import class_indices
from .losses import check_classes
from .speed.traces import compiled


def generate_image_adversary(
    model: keras.Model | Classifier,
    image: ArrayLike,
    label: ArrayLike,
    eps: float = 2 / 255.0,
    *,
    clip: bool = False,
) -> np.ndarray:
    """Move each pixel by `eps`, in the direction that makes the model more wrong.

    model: the Keras model to fool.
    image: a batch, of one image or many, just as the model takes it.
    label: the true classes, one-hot or as indices.
    clip: keep the result inside 0-1, which the tutorial does not.
    """
    # A Classifier gives the scores before the softmax. With (0, 1), it leaves pixels as they are.
    classifier = model if isinstance(model, Classifier) else Classifier(model, (0, 1))
    images = np.asarray(image, np.float32)
    labels = class_indices(label, len(images))

    signedGrad, logits = signed_gradient(classifier, images, labels)
    check_classes(logits.shape[1], labels)
    adversary = images + np.float32(eps) * signedGrad
    return adversary.clip(0, 1) if clip else adversary


@compiled  # like tf.function
def signed_gradient(classifier: Classifier, image: tf.Tensor, label: tf.Tensor) -> tuple:
    with tf.GradientTape() as tape:
        tape.watch(image)  # the gradient is for the pixels, and the weights stay as they are
        logits = classifier.forward(image)  # the model's scores before its softmax
        label = tf.one_hot(label, logits.shape[1])
        # As published: loss = keras.losses.mean_squared_error(label, tf.nn.softmax(logits))
        loss = log_squared_error(label, logits)
    gradient = tape.gradient(loss, image)
    return tf.sign(gradient), logits


def log_squared_error(label: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """The logarithm of the published loss. Its gradient points the same way, but it does not
    round to zero when the model is sure, which would leave such images unchanged."""
    # Each wrong class is off by its probability, and the right class by the sum of those.
    # In logarithms, a sum is a logsumexp, a square is twice as much, and a zero is minus infinity.
    wrong = tf.where(label == 0, tf.nn.log_softmax(logits), -np.inf)
    right = tf.reduce_logsumexp(wrong, axis=1, keepdims=True)
    return tf.reduce_logsumexp(2 * tf.concat([wrong, right], axis=1), axis=1)
