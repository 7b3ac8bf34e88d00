"""Writing files so that a crash never leaves half of one under its final name."""

import hashlib
import json
import os
import secrets
import shutil
import tempfile
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import InputError

PathLike = str | os.PathLike[str]
RUN_SETTINGS = Path("checkpoints", "settings.json")  # marks the folder of a training run
FIGURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".svg", ".pdf")


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a hidden draft. It becomes the file `path` if the block ends without an error."""
    final, through = real_path(path), _is_written_through(path)
    folder = Path(tempfile.gettempdir()) if through else final.parent
    draft = _draft_in(folder, Path(path).suffix)  # writers go by the suffix
    try:
        folder.mkdir(exist_ok=True)
        yield draft
        if through:
            mode = "ab" if _is_stream(path) else "wb"  # what a stream already holds stays
            with draft.open("rb") as source, Path(path).open(mode) as target:
                shutil.copyfileobj(source, target)
        else:
            with suppress(FileNotFoundError):
                shutil.copymode(final, draft)
            draft.replace(final)
    except OSError as error:
        raise _cannot_write(path, error) from error
    finally:
        with suppress(OSError):
            draft.unlink()


def real_path(path: PathLike) -> Path:
    """Unlike `Path.resolve`, this does not raise for links that lead in a circle."""
    return Path(os.path.realpath(path))


def _is_stream(path: PathLike) -> bool:
    return os.fspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))


def _is_written_through(path: PathLike) -> bool:
    """A pipe, a device, or a file with a second name: renaming onto it would only replace it."""
    with suppress(OSError):
        return Path(path).stat().st_nlink > 1 or not Path(path).is_file() or _is_stream(path)
    return False


def _draft_in(folder: Path, suffix: str = "") -> Path:
    return folder / f".draft-{secrets.token_hex(4)}{suffix}"


def _cannot_write(path: PathLike, error: OSError) -> InputError:
    return InputError(f"cannot write {path}: {error.strerror or error}; choose another place")


def normal_form(name: str) -> str:
    """macOS stores the accents of folder names apart from their letters; editors do not."""
    return unicodedata.normalize("NFC", name)


def sha256(path: PathLike) -> str:
    with Path(path).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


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
    if path.exists() and not os.access(path, os.W_OK):
        raise InputError(f"cannot write {path}: it is read-only; choose another name")
    if not _is_written_through(path):
        _check_writable(path, real_path(path).parent if path.is_symlink() else path.parent)


def check_output_folder(path: Path) -> None:
    """The same for a folder, which may be yet to make."""
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file; give a folder")
    _check_writable(path, path if path.exists() else path.parent)


def _check_writable(path: Path, folder: Path) -> None:
    if not folder.is_dir():
        raise InputError(f"cannot write {path}: the folder {folder} does not exist; create it")
    try:  # not with `tempfile`, which on Windows tries again almost for ever
        (draft := _draft_in(folder)).touch(exist_ok=False)
        draft.unlink()
    except OSError as error:
        raise _cannot_write(path, error) from None


def check_unused(paths: Iterable[Path], remedy: str) -> None:
    """For names that we chose and the user did not type: these never replace a file."""
    for path in filter(os.path.lexists, paths):
        raise InputError(f"{path} already exists and would be replaced; move it, or {remedy}")


def check_distinct(inputs: Iterable[PathLike | None], outputs: Iterable[Path | None]) -> None:
    """Refuse an output that would overwrite an input or another output."""
    taken = {_identity(Path(path)) for path in inputs if path}
    for path in filter(None, outputs):
        if _identity(path) in taken:
            raise InputError(f"{path} is also an input or another output; choose another name")
        taken.add(_identity(path))


def _identity(path: Path) -> object:
    """Equal for two names of one file: links, and letter case where the disk ignores it."""
    with suppress(OSError):
        return path.stat().st_dev, path.stat().st_ino
    return real_path(path)
