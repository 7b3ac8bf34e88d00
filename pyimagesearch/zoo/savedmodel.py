"""A SavedModel folder, as one flat graph that does nothing but arithmetic."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow.python.framework import convert_to_constants, op_def_registry

from ..classifier.foreign import Foreign
from ..errors import InputError
from .loaders import OWN_LOADER

# An operation reaches outside through state, or through a name that it gets as a string. The first
# list has state or strings and is harmless; the second has neither and is not.
_HARMLESS = (
    "ReadVariableOp", "AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp",
    "VarHandleOp", "VarIsInitializedOp", "ResourceGather", "StatefulPartitionedCall", "If",
    "While", "Case", "Assert", "RandomUniform", "RandomUniformInt", "RandomStandardNormal",
    "TruncatedNormal", "RngReadAndSkip", "StatelessRandomGetKeyCounterAlg",
)  # fmt: skip
_HARMFUL = ("Abort", "Copy", "Debug", "ImmutableConst", "PyFunc", "Xla", "EncodeProto", "_")
_LARGE = 1000  # bytes, from which a constant is shared between traces and not copied into each


def check_operation(name: str) -> None:
    definition = op_def_registry.get(name)
    is_harmful = not definition or name.startswith(_HARMFUL) or "Dataset" in name
    if name not in _HARMLESS and (
        is_harmful
        or definition.is_stateful
        or any(argument.type == tf.string for argument in definition.input_arg)
    ):
        raise InputError(
            f"has the operation {name:.40}, which could reach files, code or the network; if you "
            f"trust it, {OWN_LOADER}"
        )


def load_saved_model(folder: Path) -> Foreign:
    """Its serving function, with gradients. It needs no Keras, and none of its layers' code."""
    found = [*folder.glob("saved_model.pb")] or [*folder.glob("*/saved_model.pb")]
    if len(found) != 1:
        raise InputError("is a folder, but not that of one SavedModel, which has a saved_model.pb")
    for stored in saved_model_pb2.SavedModel.FromString(found[0].read_bytes()).meta_graphs:
        for name in _operations_that_can_run(stored):
            check_operation(name)

    loaded = tf.saved_model.load(found[0].parent)
    serving = loaded.signatures.get("serving_default") or next(iter(loaded.signatures.values()))
    frozen = convert_to_constants.convert_variables_to_constants_v2(serving, False, True)
    if len(frozen.inputs) != 1:
        raise InputError(f"has {len(frozen.inputs)} inputs; wrap it to take only images")
    (image,), graph, weights = frozen.inputs, frozen.graph.as_graph_def(), {}
    for node in graph.node:
        node.attr.pop("_gradient_op_type", None)  # as for swish: it belongs to the graph as it was
        if node.op == "Const" and len(node.attr["value"].tensor.tensor_content) > _LARGE:
            weights[f"{node.name}:0"] = tf.constant(tf.make_ndarray(node.attr["value"].tensor))
            node.op = "Placeholder"
            del node.attr["value"], node.input[:]
    outputs = [output.name for output in frozen.outputs]

    def inlined(x: tf.Tensor) -> list[tf.Tensor]:
        """Copies the graph into the current trace, where its logits can be found."""
        inputs = {name: tf.identity(value) for name, value in weights.items()}
        inputs[image.name] = tf.cast(x, image.dtype)
        return tf.graph_util.import_graph_def(graph, inputs, outputs)

    eager = tf.function(inlined, reduce_retracing=True, autograph=False)
    shape, dtype = tuple(image.shape[1:]), image.dtype.name
    if image.shape[0] not in (None, 1):
        raise InputError(f"takes only batches of {image.shape[0]}; export it for any batch size")

    def run(x: tf.Tensor) -> list[tf.Tensor]:
        return eager(x) if tf.executing_eagerly() else inlined(x)

    return Foreign(run, shape, dtype, batch_size=image.shape[0])


def _operations_that_can_run(stored: Any) -> Iterator[str]:
    """Those of the model's functions. The ones that once saved its weights are never called."""
    objects = stored.object_graph_def
    if not objects.nodes:
        raise InputError(f"is from TensorFlow 1; {OWN_LOADER}")
    functions = {f.signature.name: f for f in stored.graph_def.library.function}
    waiting = [*objects.concrete_functions]
    for node in objects.nodes:
        waiting += node.function.concrete_functions
        waiting += filter(None, [node.bare_concrete_function.concrete_function_name])
    met = set()
    while waiting:
        if (name := waiting.pop()) not in functions:
            yield name
        elif name not in met:
            met.add(name)
            for node in functions[name].node_def:
                values = node.attr.values()
                called = [f.name for value in values for f in (value.func, *value.list.func)]
                waiting += filter(None, [node.op, *called])
