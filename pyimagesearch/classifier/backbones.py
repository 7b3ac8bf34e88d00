"""What a model's graph shows of its pipeline: a known backbone, or preprocessing of its own."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..images.pipeline import PIXELS, PRESET_PIPELINES, Pipeline
from ..speed.imports import tf
from ..speed.traces import compiled
from .inputs import is_ours

if TYPE_CHECKING:
    from . import Classifier

_CAFFE, _TF, _TORCH = (PRESET_PIPELINES[name] for name in ("caffe", "tf", "torch"))

# Each family of `keras.applications`, known by a layer that only it has. The first match counts.
# EfficientNet and ConvNeXt scale their pixels themselves.
_BACKBONES = {
    "conv2_block1_preact_bn": ("ResNetV2", _TF),
    "conv2_block1_0_conv": ("ResNet", _CAFFE),
    "conv2_block1_0_bn": ("DenseNet", _TORCH),
    "block5_conv3": ("VGG", _CAFFE),
    "block14_sepconv2": ("Xception", _TF),
    "block35_1_conv": ("InceptionResNetV2", _TF),
    "mixed7": ("InceptionV3", _TF),
    "reduction_conv_1_stem_1": ("NASNet", _TF),
    "conv_dw_13": ("MobileNet", _TF),
    "block_13_depthwise": ("MobileNetV2", _TF),
    "expanded_conv_8[_/]depthwise": ("MobileNetV3", _TF),
}
_COLOURS = np.array([[0] * 3, [1] * 3, [0.5] * 3, [1, 0, 0]], np.float32)  # black, white, grey, red
_WEIGHTED = ("Conv2D", "DepthwiseConv2dNative", "MatMul")
_SCALED_SPAN = 0.9, 12  # from black to white, once pixels are scaled or standardised
_NEAR = 0.1  # of that span: the difference between a mean of one's own and the usual one


def backbone_of(graph: tf.Graph) -> tuple[str, Pipeline] | None:
    """Its name, and the pipeline that its ImageNet weights were trained with."""
    names = "\n".join(operation.name for operation in graph.get_operations())
    for layer, backbone in _BACKBONES.items():
        if re.search(rf"(^|/){layer}(_\d+)?/", names, re.MULTILINE):
            return backbone
    return None


def preprocesses_inside(classifier: Classifier) -> bool:
    """Whether the model itself scales or centres the 0-255 pixels that `classifier` feeds it."""
    black, white, grey, _ = colours = _colours_at_first_weights(classifier)
    is_scaled = (_SCALED_SPAN[0] < white - black) & (white - black < _SCALED_SPAN[1])
    is_scaled &= np.abs(grey - (black + white) / 2) < _NEAR * (white - black)  # and not clipped
    return bool(is_scaled.all()) or _are_near(colours, _CAFFE)


def objection(classifier: Classifier) -> tuple[str, Pipeline] | None:
    """What in the model speaks against the declared pipeline, and the one to use instead."""
    if is_ours(classifier.model) or not classifier.has_gradients:
        return None
    if classifier.image_shape[-1] not in (None, 1, 3):
        return None
    if preprocesses_inside(classifier.fed(PIXELS)):
        is_right = replace(classifier.pipeline, bgr=False) == PIXELS
        return None if is_right else ("scales 0-255 pixels itself", PIXELS)
    known = classifier.backbone()
    if not known or classifier.photo_shape[2] == 1:  # no ImageNet weights fit one channel
        return None
    is_right = _are_near(_colours_at_first_weights(classifier), known[1])
    return None if is_right else (f"is built on {known[0]}", known[1])


def _are_near(colours: np.ndarray, pipeline: Pipeline) -> bool:
    expected = pipeline(_COLOURS)
    tolerance = _NEAR * np.ptp(expected[:2], axis=0).max()
    return colours.shape == expected.shape and np.allclose(colours, expected, 0, tolerance)


def _colours_at_first_weights(classifier: Classifier) -> np.ndarray:
    """(4, channels): what `_COLOURS` have become when they meet the first weights."""
    shape = classifier.photo_shape
    flat = np.broadcast_to(_COLOURS[:, None, None, : shape[2]], (len(_COLOURS), *shape))
    values = _first_weighted_input(classifier, flat)
    if values.ndim == 4:  # the middle pixel, since the border may be padding
        return values[:, values.shape[1] // 2, values.shape[2] // 2]
    return values.reshape(len(flat), -1)


@compiled
def _first_weighted_input(classifier: Classifier, x: Any) -> tf.Tensor:
    classifier.call(x)
    first = (op.inputs[0] for op in x.graph.get_operations() if op.type in _WEIGHTED)
    return tf.cast(next(first, tf.zeros_like(x)), tf.float32)
