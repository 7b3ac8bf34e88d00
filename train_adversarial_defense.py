"""Train a network, attack it, defend it, and see which defense holds.

python train_adversarial_defense.py                        the tutorial, then PGD training
python train_adversarial_defense.py --defense ibp --eps 0.3
"""

import sys
import warnings
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pyimagesearch import cli
from pyimagesearch.budget import Budget, describe
from pyimagesearch.cli import run_folder
from pyimagesearch.datasets import Dataset, copies_note, load_data
from pyimagesearch.datasets.splits import Split, data_digest
from pyimagesearch.defenses.recipes import DEFENSES, recipe_for
from pyimagesearch.errors import InputError, TrainingFailed
from pyimagesearch.files import write_json
from pyimagesearch.zoo import runs

if TYPE_CHECKING:  # TensorFlow takes seconds to import, so it waits until it is needed
    import keras

    from pyimagesearch.defenses.checkpoints import History

MAX_SIDE = 256  # the networks' dense layers grow with the pixels: here, to 34 or 67 million weights


class Run:
    """What the steps below share: settings, data, and the models so far."""

    def __init__(self, args: Namespace, data: Dataset) -> None:
        self.args, self.data = args, data
        self.train, self.test = data.for_training()
        classes = max(self.train.labels.max(), self.test.labels.max()) + 1
        self.names = self.train.names or tuple(map(str, range(classes)))
        self.models: dict[str, keras.Model] = {}
        self.histories: dict[str, History] = {}
        self.tutorial: dict[str, dict[str, float]] = {}
        self.unfit: dict[str, str] = {}  # the models not to use, each with the reason

    def info(self, message: str) -> None:
        cli.info(message, self.args.quiet)

    def new_network(self, arch: str, start_from: "keras.Model | None" = None) -> "keras.Model":
        import keras
        from pyimagesearch.defenses.networks import LargeCNN

        from pyimagesearch.simplecnn import SimpleCNN
        from pyimagesearch.zoo.files import check_keras_defaults
        from pyimagesearch.zoo.seen import remember, seen_by

        check_keras_defaults()
        keras.utils.set_random_seed(self.args.seed)
        height, width, depth = self.train.shape
        network = LargeCNN if (self.args.arch or arch) == "large" else SimpleCNN
        model = network.build(width, height, depth, len(self.names))
        if start_from:
            model.set_weights(start_from.get_weights())
            remember(model, seen_by(start_from))
        return model

    def options(self, name: str) -> dict[str, Any]:
        """For any of the training functions. A log file gets a line an epoch, not a moving bar."""
        verbose = 0 if self.args.quiet else 1 if sys.stdout.isatty() else 2
        checkpoint = runs.checkpoint_path(self.args.output_dir, name)
        return {"checkpoint": checkpoint, "seed": self.args.seed, "verbose": verbose}

    def keep(self, name: str, model: "keras.Model", history: "History") -> None:
        from pyimagesearch.zoo.files import load_model, save_model
        from pyimagesearch.zoo.seen import weights_digest

        self.models[name], self.histories[name] = model, history
        path = self.args.output_dir / f"{name}.keras"
        copies = (load_model(path), model) if path.exists() else ()  # as a resumed run finds it
        if len({weights_digest(copy.get_weights()) for copy in copies}) > 1:
            raise InputError(f"{path} is not the model that this run made; move it, and resume")
        save_model(model, path)

    def show_score(self, heading: str, model: "keras.Model", split: Split) -> None:
        from pyimagesearch.cli.scoreboard import loss_and_accuracy

        loss, accuracy = loss_and_accuracy(model, split)
        self.tutorial[heading] = {"loss": loss, "accuracy": accuracy}
        cli.info(f"{heading}:")
        cli.info(f"loss: {loss:.4f}, acc: {accuracy:.4f}\n")


def train_undefended(run: Run) -> None:
    """The tutorial's network. Where it is only a yardstick, a short training will do."""
    from pyimagesearch.defenses import train_plainly

    epochs = run.args.epochs or (20 if {"finetune", "mixed"} & {*run.args.defense} else 3)
    run.info("compiling model...")
    model = run.new_network("simple")
    run.info("training network...")
    options = run.options("undefended")
    history = train_plainly(
        model, run.train, learning_rate=1e-3, epochs=epochs, watched=run.test, **options
    )
    run.keep("undefended", model, history)
    run.show_score("normal testing images", model, run.test)


def fine_tune(run: Run) -> None:
    """The tutorial's defense: go on training, on FGSM adversaries made once."""
    from pyimagesearch.datagen import adversarial_split
    from pyimagesearch.defenses import train_plainly

    args, undefended = run.args, run.models["undefended"]
    run.info("generating adversarial examples with FGSM...\n")
    adversaries = adversarial_split(undefended, run.test, args.eps)
    run.show_score("adversarial testing images", undefended, adversaries)

    if args.finetune_split == "test":
        cli.info("note: as published, this fine-tunes on the test images that it then scores")
        lessons = adversaries
    else:
        lessons = adversarial_split(undefended, run.train.hold_out(10_000, args.seed)[1], args.eps)

    run.info("re-compiling model...")
    model = run.new_network("simple", start_from=undefended)
    run.info("fine-tuning network on adversarial examples...")
    epochs = max((args.epochs or 20) // 2, 1)
    history = train_plainly(
        model, lessons, learning_rate=1e-4, epochs=epochs, **run.options("finetune")
    )
    run.keep("finetune", model, history)
    run.show_score("normal testing images *after* fine-tuning", model, run.test)
    run.show_score("adversarial images *after* fine-tuning", model, adversaries)


def train_defended(run: Run, name: str) -> None:
    """The defenses that meet fresh attacks in training. They never see the test images."""
    from pyimagesearch.defenses import defend
    from pyimagesearch.simplecnn import start_sparse

    eps = run.args.eps
    run.info(f"training with the {name} defense at eps {describe(eps)}...")
    start_from = run.models["undefended"] if name == "mixed" else None
    model = run.new_network(recipe_for(name, eps).arch, start_from)
    if name == "ibp":
        start_sparse(model)
    options = run.options(name)
    options |= {"eps": eps, "input_range": (0, 1), "epochs": run.args.epochs}
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # the table says it
            history = defend(model, run.train, name, **options)
    except TrainingFailed as error:
        run.unfit[name] = f"{str(error).partition(', so ')[0]}, and was not saved"
        return
    if history.collapsed and (best := history.best_epoch):
        cli.info(f"note: {name} collapsed in epoch {history.collapsed[0]}; epoch {best} is kept")
    run.keep(name, model, history)


def close(run: Run) -> None:
    """Attack every model afresh, print the table, and save the report and pictures."""
    from pyimagesearch.cli import scoreboard
    from pyimagesearch.cli.figures import draw_training

    args, undefended = run.args, run.models["undefended"]
    run.info("attacking each model afresh...")
    scores = {
        name: scoreboard.score(model, undefended, run.test, args.eps, args.seed, not args.quiet)
        for name, model in run.models.items()
    }
    for name, model in run.models.items():
        if reason := scoreboard.objection(model, run.data.test):
            run.unfit[name] = reason
    best = scoreboard.best_model(scores, run.unfit)
    cli.info(f"accuracy on {len(run.test)} test images at eps {describe(args.eps)}:")
    print(f"\n{scoreboard.table(scores)}\n")
    for name, reason in run.unfit.items():
        cli.info(f"do not use {name}: {reason}")
    cli.info(scoreboard.verdict(scores, run.unfit, args.output_dir))

    report = {
        "format": runs.REPORT_FORMAT,
        "settings": {name: getattr(args, name) for name in runs.DEFAULTS},
        "test_images": len(run.test),
        "tutorial": run.tutorial,
        "table": scores,
        "unfit": run.unfit,
        "recommended": best and f"{best}.keras",
        "training": {name: asdict(history) for name, history in run.histories.items()},
    }
    write_json(args.output_dir / "report.json", report)
    draw_training(args.output_dir / "training.png", {n: h.epochs for n, h in run.histories.items()})
    scoreboard.draw(args.output_dir / "examples.png", run.models, run.test, args.eps, run.names)


def parse(arguments: cli.Arguments) -> Namespace:
    parser = cli.Parser(__doc__)
    add = parser.add
    add("--defense NAME", f"from {' '.join(DEFENSES)} (finetune pgd)", nargs="+", choices=DEFENSES)
    add("--eps E", "the change to resist, such as 0.3 or 8/255 (0.1)", type=cli.fraction)
    add("--epochs N", "for each model; fine-tuning takes half", type=cli.whole_number(1))
    add("--arch", "the network (chosen by defense and eps)", choices=("simple", "large"))
    parser.add_data()
    add("--image-size N", "read class folders at NxN", type=cli.whole_number(4, MAX_SIDE))
    add("--finetune-split", "test repeats the tutorial's leak (train)", choices=("train", "test"))
    add("--output-dir DIR", "for models and report (output)", type=Path, default=Path("output"))
    add("--resume", "go on with the run in that folder", action="store_true")
    add("--seed N", "the same seed repeats a run (0)", type=cli.whole_number(0))
    args = parser.parse_args(arguments)
    args.data = args.data and str(args.data.resolve())
    args.defense = args.defense and [name for name in DEFENSES if name in args.defense]
    vars(args).update(runs.settle(vars(args), args.output_dir, args.resume))
    Budget(args.eps)
    return args


@cli.command
def main(arguments: cli.Arguments) -> int:
    args = parse(arguments)

    cli.info(f"loading {args.data or 'MNIST'} dataset...", args.quiet)
    shape = (args.image_size, args.image_size, None)
    data = load_data(
        args.data, shape=shape, classes=args.classes, on_white=True, ignore=args.output_dir
    )
    run = Run(args, data)
    describe_data(run)
    digest = data_digest(run.train.digests, run.train.labels)
    check_data(run, digest)

    with runs.begun(args.output_dir, vars(args), digest, run.train.names):
        cli.start_tensorflow()
        try:
            train_undefended(run)
            for name in args.defense:
                if name == "finetune":
                    fine_tune(run)
                else:
                    train_defended(run, name)
            close(run)
        except KeyboardInterrupt:
            raise KeyboardInterrupt("interrupted; run it again with --resume to go on") from None
    run.info(f"models, report.json and pictures are in {args.output_dir}")
    # The tutorial's fine-tuning is expected to fail. The other defenses are not.
    return 1 if run.unfit.keys() - {"undefended", "finetune"} else 0


def describe_data(run: Run) -> None:
    run.info(f"training on {run.train.describe()}")
    cli.info(run.train.describe_classes(run.train.names))
    source = f"from {run.test.origin}" if run.data.train else "kept back from those"
    run.info(f"testing on {len(run.test)} images, {source}")
    twins = run.data.test_size - len(run.test)
    for note in [*run.data.notes, *[copies_note(twins)] * (twins > 0)]:
        cli.info(note)


def check_data(run: Run, digest: str) -> None:
    args, train, whole = run.args, run.train, run.data.train or run.data.test
    if args.resumed:  # the same data passed the checks when the run began
        stored = args.digest or args.fingerprint
        if stored != (digest if args.digest else format1.fingerprint(whole)):
            raise InputError("the run to resume had other data; give that, or another --output-dir")
        return
    if len(np.unique(train.labels)) < 2 or len(run.names) > 10_000:
        raise InputError("training needs labels of 2 to 10,000 classes, numbered from 0")
    for index in np.setdiff1d(np.arange(len(train.names)), whole.labels):
        name = train.names[index]
        raise InputError(f"the class {name!r} has no images to train on; fill or remove its folder")
    height, width, _ = train.shape
    if args.image_size and (height, width) != (args.image_size,) * 2:
        raise InputError("--image-size is for class folders; resize the arrays, or leave it out")
    if height * width > MAX_SIDE**2:
        raise InputError(
            f"images of {width}x{height} would give the network a huge dense layer; "
            f"shrink them to {MAX_SIDE}x{MAX_SIDE} or less"
        )


if __name__ == "__main__":
    raise SystemExit(main())
