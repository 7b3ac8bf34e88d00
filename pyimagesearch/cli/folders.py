"""Any number of photos in one command: where each result goes, and the record of them all."""

from argparse import Namespace
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from tqdm import tqdm

from .. import files
from ..errors import InputError
from ..images import OUTPUT_SUFFIXES, Photo, image_files, read_photo
from . import complain, flags, info


class PhotoList:
    """The photos of one command. A bad one is reported, and the rest go on.

    As a context, it saves its `records` to `json` however it ends, each with its path as `key`.
    """

    def __init__(self, paths: Iterable[Path], json: Path | None, key: str) -> None:
        self.paths, self.json, self.key = [*paths], json, key
        self.many = len(self.paths) > 1
        self.records: dict[Path, dict] = {}
        self.earlier: dict[str, dict] = {}  # the records of the run that this one goes on with
        self.waiting: deque[Path] = deque()  # read, and not yet paired with a result
        if not self.many:
            read_photo(*self.paths)  # with no other to go on to, refuse before the model loads

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.json and self.records:
            files.write_json(self.json, [*filter(_is_finished, map(self._entry, self.paths))])

    def _entry(self, path: Path) -> dict:
        """What an earlier run recorded stays until there is something better to say."""
        earlier, record = self.earlier.get(str(path), {}), self.records.get(path)
        if record and "error" in record:
            record = {key: earlier[key] for key in ("levels", "losses") if key in earlier} | record
        return {self.key: str(path), **(record or earlier)}

    def read[T](self, prepare: Callable[..., T], *settings: Any) -> Iterator[T]:
        """`prepare(photo, *settings)` for each photo that has no record yet and can be read."""
        for path in self.paths:
            if path not in self.records:
                with self.going_on(path):
                    prepared = prepare(read_photo(path), *settings)
                    self.waiting.append(path)
                if path not in self.records:
                    yield prepared

    def __iter__(self) -> Iterator[tuple[Path, Photo]]:
        """Each photo that can be read, with its path."""
        return self.paired(self.read(lambda photo: photo))

    def paired[T](self, results: Iterable[T], bar: bool = False) -> Iterator[tuple[Path, T]]:
        """Each result for those photos, with its path."""
        hidden = not (bar and self.many) or None  # None: hidden unless on a terminal
        with tqdm(total=len(self.paths), unit="photo", disable=hidden, leave=False) as progress:
            for result in results:
                yield self.waiting.popleft(), result
                progress.update(len(self.records) - progress.n)

    @contextmanager
    def going_on(self, path: Path) -> Iterator[None]:
        """Bad input in this block is that photo's alone."""
        try:
            yield
        except InputError as error:
            complain(error if str(path) in str(error) else f"{path}: {error}")
            self.records[path] = {"success": False, "error": str(error)}

    def status(self) -> int:
        """2 if a photo could not be used, 1 if an attack missed, and else 0."""
        records = self.records.values()
        return max(2 if "error" in x else int(not x.get("success", True)) for x in records)

    @property
    def saved(self) -> int:
        return sum(record["success"] for record in self.records.values())

    def print_counts(self) -> None:
        bad = sum("error" in record for record in self.records.values())
        missed = len(self.paths) - self.saved - bad
        info(f"{self.saved} saved, {missed} missed, {bad} could not be used", quiet=not self.many)


def _is_finished(entry: dict) -> bool:
    """A record is made just before its file, so Ctrl-C may come between the two."""
    return len(entry) > 1 and Path(entry.get("output") or ".").exists()


def plan_outputs(args: Namespace) -> dict[Path, Path]:
    """Each input of the attack script with its output, checked before any slow work."""
    inputs, output = image_files(args.input), Path(args.output)
    many = len(args.input) > 1 or args.input[0].is_dir()
    if many or output.is_dir() or args.output.endswith("/"):
        if output.suffix.lower() in OUTPUT_SUFFIXES and not output.is_dir():
            raise InputError(f"for a folder or several photos, -o must be a folder, not {output}")
        files.check_output_folder(output)
        suffix = f".{args.format or 'png'}"
        if args.resume:  # into the folder of the inputs, where results are not inputs
            made = {
                files.real_path(output / f"{x.stem}{suffix}") for x in inputs if x.suffix != suffix
            }
            inputs = [path for path in inputs if files.real_path(path) not in made]
        outputs = [output / f"{stem}{suffix}" for stem in _distinct_stems(inputs)]
        if not args.resume:
            files.check_unused(outputs, "choose another folder for -o, or add --resume to go on")
    else:
        files.check_output(output, [f".{args.format}"] if args.format else OUTPUT_SUFFIXES)
        outputs = [output]
    for path, suffixes in ((args.figure, files.FIGURE_SUFFIXES), (args.json, ())):
        waits = path and path.parent == output and not output.exists()  # for a folder yet to make
        files.check_output(output.with_name(path.name) if waits else path, suffixes)
    read = [*inputs, args.mask, *flags.model_files(args)]
    files.check_distinct(read, [*outputs, args.figure, args.json])
    return dict(zip(inputs, outputs, strict=True))


def _distinct_stems(inputs: list[Path]) -> Iterator[str]:
    """Repeats of a stem become `<stem>-2`, `<stem>-3`..."""
    stems = {path.stem.casefold() for path in inputs}  # some disks ignore letter case
    used: Counter[str] = Counter()
    for path in inputs:
        key = path.stem.casefold()
        used[key] += 1
        while used[key] > 1 and f"{key}-{used[key]}" in stems:
            used[key] += 1
        yield path.stem + (f"-{used[key]}" if used[key] > 1 else "")
