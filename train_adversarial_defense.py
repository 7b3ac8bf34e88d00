"""Train a network, attack it, defend it, and see which defense holds.

python train_adversarial_defense.py                   the tutorial, then PGD training
python train_adversarial_defense.py --limit 1000      the same on a few images, to try an edit
python train_adversarial_defense.py --defense ibp --eps 0.3
python train_adversarial_defense.py --model mine.keras --data photos --eps 4/255

Each run needs an --output-dir of its own.
"""

from argparse import Namespace
from pathlib import Path

from pyimagesearch.cli import Arguments, command, flags, info, run_folder, scoreboard
from pyimagesearch.cli.hardening import harden
from pyimagesearch.cli.run import Run
from pyimagesearch.cli.run_data import MAX_SIDE
from pyimagesearch.defenses import DEFENSES
from pyimagesearch.defenses.feeding import batches
from pyimagesearch.defenses.networks import NETWORKS
from pyimagesearch.defenses.recipes import EFFORTS
from pyimagesearch.speed.imports import start_tensorflow

EPOCHS, BATCH_SIZE, LEARNING_RATE = 20, 64, 1e-3  # the tutorial's
SHORT_EPOCHS = 3  # for an undefended network that no defense builds on


def parse(arguments: Arguments) -> Namespace:
    parser = flags.ArgumentParser(description=__doc__)
    add, number = parser.add_argument, flags.whole_number
    add(
        "--defense",
        nargs="+",
        choices=run_folder.DEFENSE_NAMES,
        help="those to train (finetune pgd; with --model, pgd)",
    )
    add("--eps", type=flags.fraction, help="the change to resist (0.1; with --model, 4/255)")
    add("--effort", choices=EFFORTS, help="high: a larger network, or more epochs (normal)")
    add("--epochs", type=number(1), metavar="N", help="for each model; fine-tuning takes half")
    add("--learning-rate", type=float, metavar="R", help="Adam's; fine-tuning takes a tenth")
    add("--limit", type=number(25), metavar="N", help="train on N images, and test on a fifth")
    add("--arch", choices=("simple", *NETWORKS), help="the network (chosen for the task)")
    flags.add_data(parser)
    add("--image-size", type=number(4, MAX_SIDE), metavar="N", help="read class folders at NxN")
    add("--finetune-split", choices=("train", "test"), help="test repeats the tutorial's leak")
    add("--output-dir", type=Path, default=Path("output"), help="for models and report (output)")
    add("--resume", action="store_true", help="go on with the run in that folder")
    add("--seed", type=number(0), metavar="N", help="the same seed repeats a run (0)")
    flags.add_model(parser, to_train=True)
    # The defaults are in zoo/runs.py, since a run to resume brings its own.
    return run_folder.with_stored_settings(parser.parse_args(arguments))


def tutorial(run: Run) -> None:
    """Train a network, fool it with FGSM, and fine-tune it on such adversaries."""
    # These load TensorFlow, which --help should not wait for.
    from keras.utils import set_random_seed

    from pyimagesearch.datagen import generate_adversarial_batch
    from pyimagesearch.speed.kernels import Adam, Fused  # Keras's Adam and BatchNorm, but faster

    args, dims = run.args, run.train.shape
    set_random_seed(args.seed)
    is_built_on = "finetune" in args.defense or "mixed" in args.defense
    epochs = args.epochs or (EPOCHS if is_built_on else SHORT_EPOCHS)
    rate = args.learning_rate or LEARNING_RATE
    loss = "sparse_categorical_crossentropy"  # our labels are indices, not one-hot rows
    trainData = batches(run.train, BATCH_SIZE, args.seed)  # which shuffles them each epoch
    testData = batches(run.test)

    run.info("compiling model...")
    SimpleCNN = run.architecture("simple")  # from simplecnn.py, unless --arch names another
    network = SimpleCNN.build(width=dims[1], height=dims[0], depth=dims[2], classes=len(run.names))
    model = Fused(network, steps=epochs * len(trainData))  # trains `network`, for so many steps
    model.compile(optimizer=Adam(rate), loss=loss, metrics=["accuracy"])

    run.info("training network...")
    with run.saving("undefended", model, run.train, epochs) as resumable:  # checkpoints
        model.fit(trainData, validation_data=testData, epochs=epochs, shuffle=False, **resumable)
    run.print_score("normal testing images", *model.evaluate(testData, verbose=0))
    if "finetune" not in args.defense:
        return

    run.info("generating adversarial examples with FGSM...\n")
    testX, testY = run.to_attack(run.test).arrays()  # up to 10,000
    advX, advY = next(generate_adversarial_batch(network, len(testX), testX, testY, dims, args.eps))
    score = model.evaluate(advX, advY, batch_size=256, verbose=0)
    run.print_score("adversarial testing images", *score)

    # The tutorial fine-tunes on advX and then scores advX. We fine-tune on training images.
    if args.finetune_split == "test":
        info("note: as published, this fine-tunes on the test images that it then scores")
    set_random_seed(args.seed)  # so that the test images have no say in the next draws
    originals = run.to_attack(run.test if args.finetune_split == "test" else run.train)
    x, y = originals.arrays()
    tuneX, tuneY = next(generate_adversarial_batch(network, len(x), x, y, dims, args.eps))

    run.info("re-compiling model...")
    epochs = max(epochs // 2, 1)
    model = Fused(network, steps=epochs * len(tuneX) // BATCH_SIZE)
    model.compile(optimizer=Adam(rate / 10), loss=loss, metrics=["accuracy"])

    run.info("fine-tuning network on adversarial examples...")
    with run.saving("finetune", model, originals, epochs) as resumable:
        model.fit(tuneX, tuneY, batch_size=BATCH_SIZE, epochs=epochs, **resumable)
    score = model.evaluate(testData, verbose=0)
    run.print_score("normal testing images *after* fine-tuning", *score)
    score = model.evaluate(advX, advY, batch_size=256, verbose=0)
    run.print_score("adversarial images *after* fine-tuning", *score)


@command
def main(arguments: Arguments) -> int:
    args = parse(arguments)
    if args.model:
        return harden(args)

    run = Run(args)
    with run_folder.held(args, run.digest, run.train.names):
        start_tensorflow()
        tutorial(run)
        for name in args.defense:
            if name != "finetune":
                run.train_new(name)
        scores = scoreboard.score_all(run, run.test)
        scoreboard.save(run, run.test, scores, scoreboard.recommend(run, scores))

    # The tutorial's fine-tuning is expected to fail. The other defenses are not.
    return 1 if run.unfit.keys() & DEFENSES.keys() else 0


if __name__ == "__main__":
    raise SystemExit(main())
