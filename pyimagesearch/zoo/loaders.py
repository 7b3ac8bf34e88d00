"""`--model FILE.py:FUNCTION`: the user's own code, which runs because they named it."""

import importlib.util
import inspect
import re
import sys
import traceback
from pathlib import Path
from typing import Any

from ..errors import InputError, first_line
from ..files import PathLike

OWN_LOADER = "load it in a function of your own, and pass that as --model FILE.py:FUNCTION"


def named_file(model: PathLike) -> Path:
    """The file that `--model` names, without any function."""
    return Path(re.sub(r"(?<=\.py):\w*$", "", str(model)))


def run_loader(model: PathLike) -> Any:
    """What the function returns. One that needs an argument is itself the model."""
    file, name = named_file(model), str(model).rpartition(".py")[2].removeprefix(":")
    if not name:
        raise InputError(f"name the function that returns the model, as in {file}:load")
    if not file.is_file():
        raise InputError(f"there is no file {file}")
    try:
        function = getattr(_imported(file), name, None)
        if not callable(function):
            raise InputError(f"{file} has no function {name}")
        is_loader = inspect.isroutine(function) or inspect.isclass(function)
        loaded = function() if is_loader and not _needs_argument(function) else function
    except InputError:
        raise
    except (Exception, SystemExit) as error:  # the user's code may raise anything
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {f.lineno}" for f in frames if f.filename == str(file.absolute())]
        problem = f"{type(error).__name__}: {first_line(error)}"
        raise InputError(f"{file}{''.join(lines[-1:])} raised {problem}") from error
    if loaded is None:
        raise InputError(f"{model} returned nothing; end it with `return model`")
    return loaded


def _imported(file: Path) -> Any:
    """With its neighbours importable, as when it is run."""
    name = file.stem if file.stem not in sys.modules else f"{file.stem}_loader"
    spec = importlib.util.spec_from_file_location(name, file.absolute())
    assert spec and spec.loader  # its name ends in .py
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(file.absolute().parent))
    spec.loader.exec_module(module)
    return module


def _needs_argument(function: Any) -> bool:
    try:
        inspect.signature(function).bind()
    except TypeError:
        return True
    return False
