"""Reading a Keras model as a chain: one layer after another, from its input to its output."""

from __future__ import annotations  # or the fields' types would load TensorFlow

from collections.abc import Iterator
from typing import NamedTuple

from ..speed.imports import keras


class Link(NamedTuple):
    """One call of a layer. A layer that is used twice has two."""

    layer: keras.Layer
    rank: int  # of its input, batch axis included
    training: bool | None  # where the model fixes it, as in `layer(x, training=False)`


def chain_of(
    model: keras.Model, output: int = 0, training: bool | None = None
) -> list[Link] | None:
    """The calls that make one of the model's outputs, or None if they are no float32 chain.

    This follows the graph back from the output. `model.layers` would not do: it has the layers
    of other outputs too, and a repeated layer only once.
    """
    if not _is_stock(model) or len(getattr(model, "inputs", None) or ()) != 1:
        return None
    links: list[Link] = []
    tensor = model.outputs[output]
    while tensor is not model.inputs[0]:
        layer, call, position = tensor._keras_history
        node = layer._inbound_nodes[call]
        options = {name: v for name, v in node.arguments.kwargs.items() if v is not None}
        mode = options.pop("training", training)
        arguments = len(node.arguments.args) + len(options)
        if not _is_stock(layer) or arguments != 1 or len(node.input_tensors) != 1:
            return None
        (tensor,) = node.input_tensors
        if isinstance(layer, keras.Model):
            inner = chain_of(layer, position, mode)
            # Given one axis too many or too few, a nested model reshapes its input.
            if inner is None or layer.inputs[0].ndim != tensor.ndim:
                return None
            links[:0] = inner
        elif len(node.output_tensors) == 1:
            links.insert(0, Link(layer, tensor.ndim, mode))
        else:
            return None
    return links if tensor.dtype == "float32" else None


def leaf_layers(model: keras.Model) -> Iterator[keras.Layer | keras.Operation]:
    """A model's layers and bare operations (`x / 255`) in order, with nested models opened."""
    for layer in getattr(model, "operations", model.layers):
        if isinstance(layer, keras.Model):
            yield from leaf_layers(layer)
        else:
            yield layer


def _is_stock(layer: object) -> bool:
    """One of Keras's own layers, in float32. A subclass or a replaced `call` may do anything."""
    return (
        isinstance(layer, keras.Layer)
        and type(layer).__module__.startswith("keras.")
        and "call" not in vars(layer)
        and layer.dtype_policy.name == "float32"
    )
