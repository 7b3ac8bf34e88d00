"""A training run's folder: what it was started with, and keeping others' files out of harm."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import filelock

from ..budget import Budget
from ..defenses import DEFENSES
from ..errors import InputError
from ..files import RUN_SETTINGS, atomic, check_unused, write_json
from ..zoo.runs import DEFAULTS, FORMAT, read_settings

DEFENSE_NAMES = ("finetune", *DEFENSES)
_SUMMARIES = ("report.json", "training.png", "examples.png")
_ELSEWHERE = "choose another --output-dir"


def with_stored_settings(args: Namespace) -> Namespace:
    """Each setting as given, or else as the run to resume had it, or else its default.

    A run to resume adds its `classes`, and the `digest` or `fingerprint` of its data.
    """
    folder, args.data = args.output_dir, args.data and str(args.data.resolve())
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; {_ELSEWHERE}")
    earlier = read_settings(folder) if args.resume and (folder / RUN_SETTINGS).exists() else {}
    given = {name: value for name in DEFAULTS if (value := getattr(args, name)) is not None}
    for name in given.keys() - {"data", "defense"}:  # data may move, and defenses may be added
        if earlier and given[name] != earlier[name]:
            flag = "--" + name.replace("_", "-")
            raise InputError(f"the run to resume had another {flag}; drop it, or {_ELSEWHERE}")
    facts = {"resumed": bool(earlier), "classes": None, "digest": None, "fingerprint": None}
    vars(args).update(facts | DEFAULTS | earlier | given)
    wanted = {*args.defense, *earlier.get("defense", ())}
    args.defense = [name for name in DEFENSE_NAMES if name in wanted]
    Budget(args.eps)
    if args.learning_rate is not None and not 0 < args.learning_rate < float("inf"):
        raise InputError(f"the learning rate must be above 0, not {args.learning_rate:g}")
    _check_free(args)
    return args


@contextmanager
def held(args: Namespace, digest: str, classes: Sequence[str]) -> Iterator[None]:
    """Hold the folder against other runs, and store the settings so that this one can resume."""
    settings, listing = args.output_dir / RUN_SETTINGS, args.output_dir / "classes.txt"
    content = "".join(f"{name}\n" for name in classes).encode(errors="replace")
    if classes and not args.resumed and not (listing.is_file() and listing.read_bytes() == content):
        check_unused([listing], _ELSEWHERE)
    settings.parent.mkdir(parents=True, exist_ok=True)
    try:  # the system lets go of this lock even if we are killed
        with filelock.FileLock(settings.with_name(".lock"), timeout=0):
            _check_free(args)  # again: a run may have come and gone while the data loaded
            stored = {name: getattr(args, name) for name in DEFAULTS}
            write_json(settings, {"format": FORMAT, "digest": digest, "classes": classes} | stored)
            if classes and not listing.exists():
                with atomic(listing) as draft:
                    draft.write_bytes(content)
            yield
    except filelock.Timeout:
        raise InputError(f"another run is using {args.output_dir}; {_ELSEWHERE}") from None
    except KeyboardInterrupt:
        raise KeyboardInterrupt("interrupted; run it again with --resume to go on") from None


def checkpoint_path(folder: Path, name: str) -> Path:
    return (folder / RUN_SETTINGS).with_name(f"{name}.npz")


def _check_free(args: Namespace) -> None:
    folder, has_settings = args.output_dir, (args.output_dir / RUN_SETTINGS).exists()
    started = [n for n in ("undefended", *DEFENSE_NAMES) if checkpoint_path(folder, n).exists()]
    if started and not args.resumed:
        hint = ", or go on with that run by adding --resume" if has_settings else ""
        raise InputError(f"{folder} already holds a run; {_ELSEWHERE}{hint}")
    if has_settings:  # a run that stopped before its first epoch, unless they are not ours
        read_settings(folder)
    files = [f"{name}.keras" for name in ("undefended", *args.defense) if name not in started]
    check_unused((folder / file for file in files + [*_SUMMARIES] * (not started)), _ELSEWHERE)
