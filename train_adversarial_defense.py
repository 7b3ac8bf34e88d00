"""Train a network, attack it, defend it, and see which defense holds.

python train_adversarial_defense.py                        the tutorial, then PGD training
python train_adversarial_defense.py --defense ibp --eps 0.3
"""

import sys
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pyimagesearch import cli
from pyimagesearch.budget import Budget, describe
from pyimagesearch.datasets import load_data
from pyimagesearch.errors import InputError
from pyimagesearch.files import write_json
from pyimagesearch.splits import Split
from pyimagesearch.training import runs
from pyimagesearch.training.recipes import DEFENSES, recipe_for

if TYPE_CHECKING:  # TensorFlow takes seconds to import, so it waits until it is needed
    import keras

    from pyimagesearch.training.checkpoints import History


class Run:
    """What the steps below share: settings, data, and the models so far."""

    def __init__(self, args: Namespace, train: Split, test: Split) -> None:
        self.args, self.train, self.test = args, train, test
        classes = max(train.labels.max(), test.labels.max()) + 1
        self.names = train.names or tuple(map(str, range(classes)))
        self.models: dict[str, keras.Model] = {}
        self.histories: dict[str, History] = {}
        self.tutorial: dict[str, dict[str, float]] = {}

    def info(self, message: str) -> None:
        cli.info(message, self.args.quiet)

    def new_network(self, arch: str, start_from: "keras.Model | None" = None) -> "keras.Model":
        import keras

        from pyimagesearch.simplecnn import LargeCNN, SimpleCNN

        keras.utils.set_random_seed(self.args.seed)
        height, width, depth = self.train.shape
        network = LargeCNN if (self.args.arch or arch) == "large" else SimpleCNN
        model = network.build(width, height, depth, len(self.names))
        if start_from:
            model.set_weights(start_from.get_weights())
        return model

    def options(self, name: str) -> dict[str, Any]:
        """For any of the training functions. A log file gets a line an epoch, not a moving bar."""
        verbose = 0 if self.args.quiet else 1 if sys.stdout.isatty() else 2
        checkpoint = runs.checkpoint_path(self.args.output_dir, name)
        return {"checkpoint": checkpoint, "seed": self.args.seed, "verbose": verbose}

    def keep(self, name: str, model: "keras.Model", history: "History") -> None:
        from pyimagesearch.models import save_model

        self.models[name], self.histories[name] = model, history
        save_model(model, self.args.output_dir / f"{name}.keras")

    def show_score(self, heading: str, model: "keras.Model", split: Split) -> None:
        from pyimagesearch.training.scoreboard import loss_and_accuracy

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
    history = defend(
        model, run.train, name, eps=eps, input_range=(0, 1), epochs=run.args.epochs, **options
    )
    if history.collapsed:
        best = history.best_epoch
        kept = f"epoch {best} is kept" if best else "try more --epochs or a smaller --eps"
        cli.info(f"note: {name} training collapsed in epoch {history.collapsed[0]}; {kept}")
    run.keep(name, model, history)


def close(run: Run) -> None:
    """Attack every model afresh, print the table, and save the report and pictures."""
    from pyimagesearch.figures import draw_training
    from pyimagesearch.training import scoreboard

    args, undefended = run.args, run.models["undefended"]
    run.info("attacking each model afresh...")
    scores = {
        name: scoreboard.score(model, undefended, run.test, args.eps, args.seed, not args.quiet)
        for name, model in run.models.items()
    }
    best = scoreboard.best_model(scores)
    cli.info(f"accuracy on {len(run.test)} test images at eps {describe(args.eps)}:")
    print(f"\n{scoreboard.table(scores)}\n\n{scoreboard.LEGEND}\n")
    cli.info(scoreboard.verdict(scores, args.output_dir))

    report = {
        "format": runs.FORMAT,
        "settings": {name: getattr(args, name) for name in runs.DEFAULTS},
        "test_images": len(run.test),
        "tutorial": run.tutorial,
        "table": scores,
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
    add("--image-size N", "read class folders at NxN", type=cli.whole_number(4, 512))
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
    data = load_data(args.data, shape=(args.image_size, args.image_size, None))
    run = Run(args, *data.for_training())
    check_data(run)
    if args.data:
        run.info(f"{run.train.describe()} in {len(run.names)} classes; {len(run.test)} to test on")

    runs.begin(args.output_dir, vars(args), data.train or data.test)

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
    return 0


def check_data(run: Run) -> None:
    if len(np.unique(run.train.labels)) < 2 or len(run.names) > 10_000:
        raise InputError("training needs labels of 2 to 10,000 classes, numbered from 0")
    if run.train.names:  # name an unreadable file now, not in the middle of an epoch
        for split in (run.train, run.test):
            for _ in split.chunks():
                pass


if __name__ == "__main__":
    raise SystemExit(main())
