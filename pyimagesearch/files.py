"""Writing files so that a crash never leaves half of one under its final name."""

import json
import os
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError

PathLike = str | os.PathLike[str]
FIGURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".svg", ".pdf")


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a hidden draft beside `path`. It takes that name if the block ends without an error."""
    final = Path(path)
    draft = final.with_name(f".draft-{os.getpid()}{final.suffix}")  # writers go by the suffix
    try:
        yield draft
        draft.replace(final)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: PathLike, content: object) -> None:
    with atomic(path) as draft:
        draft.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def check_output(path: Path | None, suffixes: Collection[str] = ()) -> None:
    """Refuse, before any slow work, a file that we could not write afterwards."""
    if path is None:
        return
    if path.is_dir():
        raise InputError(f"{path} is a folder; give a file name")
    if suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"cannot write {path}: end its name with {', '.join(suffixes)}")
    _check_writable(path, path.parent)


def check_output_folder(path: Path) -> None:
    """The same for a folder, which may be yet to make."""
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file; give a folder")
    _check_writable(path, path if path.exists() else path.parent)


def _check_writable(path: Path, folder: Path) -> None:
    if not folder.is_dir():
        raise InputError(f"cannot write {path}: the folder {folder} does not exist; create it")
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; choose another folder") from None


def check_distinct(inputs: Iterable[PathLike | None], outputs: Iterable[Path | None]) -> None:
    """Refuse an output that would overwrite an input or another output."""
    taken = {_identity(Path(path)) for path in inputs if path}
    for path in filter(None, outputs):
        if _identity(path) in taken:
            raise InputError(f"{path} is also an input or another output; choose another name")
        taken.add(_identity(path))


def _identity(path: Path) -> object:
    """Equal for two names of one file: links, and letter case where the disk ignores it."""
    return (path.stat().st_dev, path.stat().st_ino) if path.exists() else path.resolve()
