"""Native PyTorch copies of our models, for the peers that need them."""

import sys
from unittest.mock import MagicMock

import keras
import numpy as np
import torch
from keras import layers
from torch import nn

from pyimagesearch.zoo.hub import read_weights


class ChannelsLastFlatten(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.permute(0, 2, 3, 1).flatten(1)


def to_torch(images: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(images).permute(0, 3, 1, 2).contiguous()


def twin(model: keras.Sequential) -> nn.Module:
    """A network of the training script, returning logits. Checked against the original on noise."""
    copy = nn.Sequential(*(part for layer in model.layers for part in _parts(layer))).eval()
    noise = np.random.default_rng(0).random((8, *model.input_shape[1:]), dtype=np.float32)
    np.testing.assert_allclose(copy(to_torch(noise)).softmax(1).detach(), model(noise), atol=1e-3)
    return copy.requires_grad_(False)


def _parts(layer: keras.Layer) -> list[nn.Module]:
    weights = [torch.from_numpy(array) for array in layer.get_weights()]
    if isinstance(layer, layers.Conv2D):
        size, stride, side = layer.kernel_size[0], layer.strides[0], layer.input.shape[1]
        padding = max(size - (side % stride or stride), 0)  # Keras puts any odd pixel last
        conv = nn.Conv2d(*weights[0].shape[2:], size, stride, padding // 2, bias=layer.use_bias)
        _load(conv, weights[0].permute(3, 2, 0, 1), *weights[1:])
        return [nn.ZeroPad2d((0, 1, 0, 1))] * (padding % 2) + [conv]
    if isinstance(layer, layers.Dense):
        return [_load(nn.Linear(*weights[0].shape, layer.use_bias), weights[0].T, *weights[1:])]
    if isinstance(layer, layers.BatchNormalization):
        kind = nn.BatchNorm2d if len(layer.input.shape) == 4 else nn.BatchNorm1d
        return [_load(kind(len(weights[0]), layer.epsilon), *weights)]
    if isinstance(layer, layers.Flatten):
        return [ChannelsLastFlatten()]
    if isinstance(layer, layers.Dropout):
        return [nn.Dropout(layer.rate)]
    if isinstance(layer, layers.GlobalAveragePooling2D):
        return [nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    activation = getattr(layer, "activation", keras.activations.relu).__name__
    return {"relu": [nn.ReLU()], "silu": [nn.SiLU()], "softmax": []}[activation]


def _load(module: nn.Module, *weights: torch.Tensor) -> nn.Module:
    module.load_state_dict(
        module.state_dict() | dict(zip(module.state_dict(), weights, strict=False))
    )
    return module


def with_weights_of(resnet: keras.Model, net: nn.Module) -> None:
    """Our unfolded ResNet's, into timm's. Keras numbers its layers in the order of timm's."""
    for ours, theirs in ((layers.Conv2D, nn.Conv2d), (layers.BatchNormalization, nn.BatchNorm2d)):
        found = [layer for layer in resnet.layers if isinstance(layer, ours)]
        found.sort(key=lambda layer: (len(layer.name), layer.name))
        modules = [module for module in net.modules() if isinstance(module, theirs)]
        for layer, module in zip(found, modules, strict=True):
            weights = [torch.from_numpy(array) for array in layer.get_weights()]
            if ours is layers.Conv2D:
                kernel = weights[0].permute(3, 2, 0, 1)
                weights = [kernel.flip(1) if module is modules[0] else kernel]  # BGR -> RGB
            _load(module, *weights)


def without_torchvision() -> None:
    """timm and torchattacks import torchvision for features that are not used here."""
    for name in (
        "",
        ".transforms",
        ".transforms.functional",
        ".ops",
        ".ops.misc",
        ".datasets",
        ".models",
        ".models.feature_extraction",
    ):
        sys.modules[f"torchvision{name}"] = MagicMock(FrozenBatchNorm2d=type("Unused", (), {}))


class TimmResNet(nn.Module):
    """timm's own model on 0-1 images, in the faster layout. `head` is a kernel and a bias."""

    def __init__(self, name: str = "resnet50", *head: np.ndarray) -> None:
        super().__init__()
        without_torchvision()
        import timm

        self.net = timm.create_model(f"{name}.a1_in1k")
        self.net.load_state_dict({k: torch.from_numpy(v) for k, v in read_weights(name).items()})
        if head:
            kernel, bias = map(torch.from_numpy, head)
            self.net.fc = _load(nn.Linear(*kernel.shape), kernel.T, bias)
        self.eval().requires_grad_(False).to(memory_format=torch.channels_last)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        mean, std = (
            torch.tensor(self.net.pretrained_cfg[k])[:, None, None] for k in ("mean", "std")
        )
        return self.net(((x - mean) / std).contiguous(memory_format=torch.channels_last))
