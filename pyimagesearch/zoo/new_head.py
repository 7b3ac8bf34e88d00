"""A classifier for new classes: an ImageNet network, and a head that is fitted to its features."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from ..datasets.splits import Split
from ..files import PathLike
from ..images.pipeline import PRESETS
from ..speed.traces import in_batches
from . import imagenet_model
from .seen import Seen, remember

_SMALLEST_SIDE = 64  # a ResNet halves its image five times, so a smaller one is enlarged
_MOST_IMAGES = 20_000  # whose features are held in memory
_STEPS, _BATCH, _RATE = 400, 256, 3e-3
_PENALTY = 30  # on the squared weights, as against the loss of all the images


def with_new_head(name: PathLike, train: Split, classes: int) -> keras.Model:
    """It takes 0-1 images like those of `train`. Only the head has learned from them."""
    body, train = _body(name, train.shape), train.first(_MOST_IMAGES)
    run = tf.function(body).get_concrete_function(tf.TensorSpec(body.input_shape))
    features = np.concatenate([in_batches(run, (x,)) for x, _ in train.chunks()])
    centre, scale = features.mean(axis=0), features.std()

    penalty = keras.regularizers.L2(_PENALTY / len(train))
    fitted = keras.Sequential([layers.Dense(classes, "softmax", kernel_regularizer=penalty)])
    rate = keras.optimizers.schedules.CosineDecay(_RATE, _STEPS)
    fitted.compile(keras.optimizers.Adam(rate), "sparse_categorical_crossentropy")
    for rows in np.random.randint(len(train), size=(_STEPS, _BATCH)):
        fitted.train_on_batch((features[rows] - centre) / scale, train.labels[rows])

    head, (kernel, bias) = layers.Dense(classes, "softmax", name="head"), fitted.get_weights()
    model = keras.Model(body.input, head(body.output), name=body.name)
    head.set_weights([kernel / scale, bias - centre / scale @ kernel])
    remember(model, Seen(train.digests))
    return model


def _body(name: PathLike, shape: tuple[int, ...]) -> keras.Model:
    x = image = keras.Input(shape)
    x = layers.Concatenate()([x] * 3) if shape[2] == 1 else x[..., ::-1]  # to BGR
    if (zoom := _SMALLEST_SIDE / min(shape[:2])) > 1:
        x = layers.Resizing(*(round(zoom * side) for side in shape[:2]))(x)
    x = layers.Rescaling(255, [-mean for mean in PRESETS["caffe"][0]])(x)
    whole = imagenet_model(name, input_shape=x.shape[1:], fold=False)
    backbone = keras.Model(whole.input, whole.layers[-1].input, name="backbone")
    return keras.Model(image, backbone(x), name=whole.name)
