"""A PyTorch module as one differentiable step in TensorFlow's graph, so that all attacks run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf
import torch
from torch.overrides import TorchFunctionMode

from ..images.arrays import with_channels_last
from .foreign import Foreign, Shape, only_output, outside_graph, what_it_takes
from .gradients import SHARPNESS

_HEADS = {"softmax": tf.nn.softmax, "sigmoid": tf.nn.sigmoid}


def from_pytorch(module: torch.nn.Module, shape: Shape | None) -> Foreign:
    """It gets (n, channels, height, width), in evaluation mode."""
    shape = shape or getattr(module, "pretrained_cfg", {}).get("input_size")  # as timm records it
    shape, batch_size = what_it_takes(_Pass(module), shape and with_channels_last(shape))
    return Foreign(
        partial(_step, module),
        shape,
        smoothed=partial(_step, module, smooth=True),
        batch_size=batch_size,
        get_weights=lambda: [x.detach().float().cpu().numpy() for x in module.parameters()],
    )


@dataclass(frozen=True)
class _Pass:
    """One way to run the module."""

    module: torch.nn.Module
    channels_last: bool = False  # faster in convolutions, but `x.view(...)` refuses it
    smooth: bool = False
    headless: bool = False  # stop before a last softmax or sigmoid, which may saturate

    def __call__(self, images: np.ndarray, gradient: bool = False) -> tuple[Any, Any, str | None]:
        """The images as a tensor, their scores, and the head that was left out."""
        weights = (weight for weight in self.module.parameters() if weight.is_floating_point())
        inputs = next(weights, torch.zeros(0)).new_tensor(images, requires_grad=gradient)
        layout = torch.channels_last if self.channels_last else torch.contiguous_format
        with _evaluating(self.module), torch.set_grad_enabled(gradient):
            x = inputs.permute(0, 3, 1, 2) if inputs.ndim == 4 else inputs
            x = x.clone(memory_format=layout)  # a copy, which it may write to
            with _Watch(self.smooth) if self.smooth or self.headless else nullcontext() as watch:
                outputs = self.module(x)
            scores = only_output(outputs, len(images))
        if self.headless and watch and watch.head:
            name, logits, result = watch.head
            if result.data_ptr() == scores.data_ptr() and logits.numel() == scores.numel():
                return inputs, logits.reshape(len(images), -1), name
        return inputs, scores, None


def _step(module: torch.nn.Module, x: tf.Tensor, smooth: bool = False) -> tf.Tensor:
    run, head = _Pass(module, smooth=smooth), None
    for channels_last in (True, False):
        with suppress(RuntimeError):  # if both fail, the pass below says why
            blank = np.zeros((1, *x.shape[1:]), np.float32)
            *_, head = replace(run, channels_last=channels_last, headless=True)(blank)
            run = replace(run, channels_last=channels_last, headless=head is not None)
            break
    passes: list[tuple] = []  # from the forward pass to the backward pass
    has_gradient = False  # known once TensorFlow has traced one

    def forward(images: np.ndarray) -> np.ndarray:
        passes[:] = [run(images, has_gradient)]
        return passes[0][1].detach().float().cpu().numpy()

    def backward(images: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        is_kept = passes and passes[0][0].requires_grad
        inputs, scores, _ = passes.pop() if is_kept else run(images, True)
        if not scores.requires_grad:
            return np.zeros_like(images)
        (gradient,) = torch.autograd.grad(scores, inputs, scores.new_tensor(upstream))
        return gradient.float().cpu().numpy()

    @tf.custom_gradient
    def step(x: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        def gradient(upstream: tf.Tensor) -> tf.Tensor:
            nonlocal has_gradient
            has_gradient = True
            return tf.ensure_shape(tf.numpy_function(backward, [x, upstream], x.dtype), x.shape)

        return outside_graph(forward, x), gradient

    return _HEADS[head](step(x)) if head else step(x)


@contextmanager
def _evaluating(module: torch.nn.Module) -> Iterator[None]:
    training = [part for part in module.modules() if getattr(part, "training", False)]
    for part in training:
        part.training = False
    try:
        yield
    finally:
        for part in training:
            part.training = True


class _Watch(TorchFunctionMode):
    """Sees each function that the module calls: notes the last head, and may smooth each ReLU."""

    def __init__(self, smooth: bool) -> None:
        super().__init__()
        self.smooth = smooth
        self.head: tuple[str, torch.Tensor, torch.Tensor] | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name == "relu" and self.smooth:
            smoothed = _SmoothRelu.apply(args[0])
            return args[0].copy_(smoothed) if kwargs.get("inplace") else smoothed
        result = func(*args, **kwargs)
        if name in _HEADS and args:
            self.head = name, args[0], result
        return result


class _SmoothRelu(torch.autograd.Function):
    """As "SmoothRelu" in gradients.py."""

    @staticmethod
    def forward(context: Any, z: torch.Tensor) -> torch.Tensor:
        scale = z.abs().mean(list(range(1, z.ndim)), keepdim=True)
        context.save_for_backward(torch.sigmoid(z * (SHARPNESS / (scale + 1e-20))))
        return z.relu()

    @staticmethod
    def backward(context: Any, upstream: torch.Tensor) -> torch.Tensor:
        return upstream * context.saved_tensors[0]
