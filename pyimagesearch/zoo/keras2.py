"""Files from Keras 2, opened by `tf-keras`.

That library runs whatever a file names, so each part of the file is checked against a list first.
"""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..errors import InputError
from .loaders import OWN_LOADER

# Layers that mean the same in Keras 3, which opens such a model itself.
_PLAIN = {
    "Sequential", "Functional", "Model", "InputLayer", "Conv2D", "Dense", "BatchNormalization",
    "Activation", "ReLU", "Softmax", "Rescaling", "Flatten", "Reshape", "Dropout", "ZeroPadding2D",
    "MaxPooling2D", "AveragePooling2D", "GlobalMaxPooling2D", "GlobalAveragePooling2D", "Add",
    "Concatenate",
}  # fmt: skip
_PLAIN_ACTIVATIONS = ("linear", "relu", "softmax", "sigmoid", "tanh")

_STOCK = (
    "layers",
    "initializers",
    "regularizers",
    "constraints",
    "optimizers",
    "losses",
    "metrics",
)
_STRUCTURE = re.compile(
    r"Sequential|Functional|Model|Policy|TensorShape|SlicingOpLambda|TFOpLambda|TensorFlowOpLayer"
    r"|__(tuple|ellipsis|slice|numpy|tensor|keras_tensor)__"
)
_RUN_OR_READ = re.compile(r"Lambda|\w+Lookup|TextVectorization")  # lookups read their own files
_ARITHMETIC = re.compile(
    r"(compat\.v1\.)?((math|nn|linalg|image|__operators__)\.\w+|cast|reshape|concat|stack|unstack"
    r"|split|transpose|expand_dims|squeeze|clip_by_value|identity|pad|shape|gather|reverse|tile"
    r"|repeat|roll|where|einsum|tensordot|convert_to_tensor|stop_gradient|broadcast_to"
    r"|zeros_like|ones_like|norm|slice|strided_slice)"
)


def has_code(part: str) -> InputError:
    return InputError(f"has {part}, and code is not run from a file; {OWN_LOADER}")


def entries(plan: Any) -> Iterator[dict]:
    """Every object that a model's configuration names, however deep."""
    if isinstance(plan, dict) and "class_name" in plan:
        yield plan
    for part in plan.values() if isinstance(plan, dict) else plan if isinstance(plan, list) else ():
        yield from entries(part)


def is_plain(plan: dict) -> bool:
    models = (entry["config"] for entry in entries(plan) if entry["class_name"] in _PLAIN)
    lists = (config if isinstance(config, list) else config.get("layers", ()) for config in models)
    return plan["class_name"] in _PLAIN and all(
        layer["class_name"] in _PLAIN
        and layer["config"].get("activation", "linear") in _PLAIN_ACTIVATIONS
        for layers in lists
        for layer in layers
    )


def load(file: Path, plan: dict, weights: Any) -> Any:
    """`plan` is the file's configuration, and `weights` its open HDF5 part."""
    try:
        import tf_keras
    except ImportError:
        raise InputError(
            'was saved by Keras 2; to open it, run: pip install -e ".[keras2]" in this project, '
            "or: pip install tf-keras"
        ) from None
    for entry in entries(plan | {"compile_config": None}):
        _check(entry, tf_keras)
    _check_self_contained(weights)
    return tf_keras.models.load_model(file, compile=False, safe_mode=True)


def _check(entry: dict, library: Any) -> None:
    from .savedmodel import check_operation

    name, config, module = (
        entry["class_name"],
        entry.get("config", {}),
        entry.get("module") or "keras",
    )
    if name == "function":
        is_known = module == "builtins" or _is_keras(module)
        is_known &= entry.get("registered_name") in (None, name, config)  # its second choice
        parts = (library.activations, library.losses, library.metrics)
        if not is_known or config in ("get", "deserialize") or not _is_in(config, parts):
            raise has_code(f"the function {config!r:.40}")
        return
    kinds = [*(getattr(library, part) for part in _STOCK), library.optimizers.schedules]
    is_stock = _STRUCTURE.fullmatch(name) or _is_in(name, kinds, inspect.isclass)
    is_renamed = entry.get("registered_name") not in (None, name)
    if not is_stock or is_renamed or _RUN_OR_READ.fullmatch(name) or not _is_keras(module):
        raise has_code(f"a {name:.40} layer")
    if name.endswith("OpLambda") and not _ARITHMETIC.fullmatch(config["function"]):
        raise has_code(f"a call of tf.{config['function']:.40}")
    if name == "TensorFlowOpLayer":
        check_operation(config["node_def"]["op"])


def _is_keras(module: str) -> bool:
    return module.partition(".")[0] in ("keras", "tf_keras")


def _is_in(name: Any, modules: Any, kind: Any = inspect.isfunction) -> bool:
    return isinstance(name, str) and any(kind(getattr(module, name, None)) for module in modules)


def _check_self_contained(stored: Any) -> None:
    """HDF5 can take an array's values from any other file."""
    import h5py

    def leads_outside(name: str, link: Any) -> bool | None:
        if isinstance(link, h5py.ExternalLink):
            return True
        item = stored[name] if isinstance(link, h5py.HardLink) else None
        return (isinstance(item, h5py.Dataset) and bool(item.external or item.is_virtual)) or None

    if stored.visititems_links(leads_outside):
        raise InputError("takes weights from other files, which are not read; save it again")
