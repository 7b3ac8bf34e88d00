"""A training run's folder: what it was started with, and keeping others' files out of harm."""

from argparse import Namespace
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import filelock

from ..budget import Budget
from ..datasets.class_lists import read_class_names
from ..defenses import DEFENSES
from ..defenses.networks import NETWORKS
from ..errors import InputError, check_rate
from ..files import RUN_SETTINGS, atomic, check_unused, write_json
from ..zoo.hub import PINS, is_imagenet
from ..zoo.runs import DEFAULTS, FORMAT, PIPELINE_DEFAULTS, read_settings
from . import info

DEFENSE_NAMES = ("finetune", *DEFENSES)
TUTORIAL_DEFENSES = ("finetune", "mixed")
_WITH_A_MODEL = {"defense": ["pgd"], "eps": 4 / 255}
_SUMMARIES = ("report.json", "training.png", "examples.png")
_ELSEWHERE = "choose another --output-dir"


def with_stored_settings(args: Namespace) -> Namespace:
    """Each setting as given, or else as the run to resume had it, or else its default.

    A run to resume adds the `names` of its classes, and the `digest` or `fingerprint` of its data.
    """
    folder, args.data = args.output_dir, args.data and str(args.data.resolve())
    if args.model and args.model not in (*PINS, "keras"):
        args.model = str(Path(args.model).resolve())
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; {_ELSEWHERE}")
    earlier = read_settings(folder) if args.resume and (folder / RUN_SETTINGS).exists() else {}
    if args.resume and not earlier:
        info(f"note: there is no run to resume in {folder}, so this is a new one")
    typed = {name: getattr(args, name) for name in DEFAULTS}
    given = {
        name: value for name, value in typed.items() if value is not None and value is not False
    }
    for name in given.keys() - {"data", "defense"}:  # data may move, and defenses may be added
        if earlier and given[name] != earlier[name]:
            was = f"no {flag(name)}" if earlier[name] is None else f"{flag(name)} {earlier[name]}"
            raise InputError(f"the run to resume had {was}; drop the flag, or {_ELSEWHERE}")
    names = read_class_names(args.classes) if args.classes else earlier.get("classes")
    facts = {
        "resumed": bool(earlier),
        "names": tuple(names or ()),
        "digest": None,
        "fingerprint": None,
    }
    defaults = DEFAULTS | (_WITH_A_MODEL if args.model else {})
    vars(args).update(facts | defaults | earlier | given | {"classes": args.classes})
    wanted = {*args.defense, *earlier.get("defense", ())}
    args.defense = [name for name in DEFENSE_NAMES if name in wanted]
    _check_settings(args, given)
    _check_free(args)
    return args


def _check_settings(args: Namespace, given: dict) -> None:
    Budget(args.eps)
    check_rate(args.learning_rate)
    if args.effort == "high" and args.defense == ["finetune"]:
        raise InputError("finetune is the tutorial's; drop --effort, or add --defense pgd")
    if "ibp" in args.defense and args.arch in NETWORKS and NETWORKS[args.arch].is_smooth:
        raise InputError(f"ibp needs a network of ReLUs, unlike {args.arch}; choose another --arch")
    if not args.model:
        if name := _first_of(PIPELINE_DEFAULTS, given):
            raise InputError(f"{flag(name)} is for your own model; add --model, or leave it out")
        return
    if name := _first_of(("arch", "finetune_split"), given):
        raise InputError(f"{flag(name)} is for a new network; leave it out, or --model")
    if name := _first_of(TUTORIAL_DEFENSES, args.defense):
        raise InputError(f"{name} is the tutorial's, and does not hold; with --model, use pgd")
    if is_imagenet(args.model) and "ibp" in args.defense:
        raise InputError(f"ibp needs a plain chain of layers; use pgd for {args.model}")
    if not args.eps:
        raise InputError("eps 0 leaves nothing to resist; give one such as --eps 4/255")


def _first_of(names: Iterable[str], among: Container[str]) -> str | None:
    return next((name for name in names if name in among), None)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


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
    made = args.defense if args.model else ["undefended", *args.defense]
    files = [f"{name}.keras" for name in made if name not in started]
    if args.model and is_imagenet(args.model) and not args.resumed:
        files.append("original.keras")
    check_unused((folder / file for file in files + [*_SUMMARIES] * (not started)), _ELSEWHERE)
