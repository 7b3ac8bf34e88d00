"""`--model` in the training script: the user's model back, harder to fool, with evidence."""

import tempfile
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ..budget import describe
from ..classifier import Classifier
from ..classifier.chains import leaf_layers
from ..classifier.inputs import is_ours
from ..classifier.work import products_per_image
from ..datasets.splits import Split
from ..defenses import DEFENSES, check_trainable
from ..defenses.checkpoints import read_checkpoint
from ..defenses.tuning import is_trained
from ..errors import InputError, first_line
from ..robustness import check
from ..robustness.guessing import skill
from ..robustness.statistics import CHANCE, sign_test, wilson
from ..robustness.trust import OnlyGuesses
from ..speed.imports import keras, start_tensorflow
from ..zoo.files import load_model, restore_compile_settings, save_as_it_is, save_model
from ..zoo.hub import is_imagenet
from ..zoo.runs import PIPELINE_DEFAULTS
from ..zoo.seen import Seen, remember, seen_by
from . import complain, info, models, run_folder, scoreboard
from .class_names import names_for
from .run import Run
from .scoreboard import Scores

_TABLE_PRODUCTS, _FEWEST_SCORED = 1.5e11, 200  # so a large model is scored on fewer test images
_STILL_WEAK = 1 / 3  # of its clean accuracy, under all attacks
_SKILL_KEPT = 0.5  # of the original's kappa, below which a result has given up on the task


def harden(args: Namespace) -> int:
    """Returns the exit status."""
    own = None if is_imagenet(args.model) else _load(args)
    run = _checked_run(args, own) if own else _run_from_imagenet(args)

    with run_folder.held(args, run.digest, run.train.names):
        original = run.models["original"] = own or _with_new_head(run)
        for name in args.defense:
            classifier = (
                _load(args, quiet=True) if own else Classifier(load_model(_original_file(args)))
            )
            if classifier.model is original.model:
                raise InputError(f"{args.model} must make the model anew each time it is called")
            # We cannot know what its owner trained it on, so no epoch is chosen by these images.
            remember(classifier.model, seen_by(original.model) or Seen(run.train.digests))
            keras.utils.set_random_seed(args.seed)
            with _opened_up(classifier.model):
                is_kept = run.defend(name, classifier, epochs=args.epochs)
            if is_kept:
                restore_compile_settings(classifier.model)
                save_as_it_is(classifier.model, run.file_for(name, classifier.model))
                run.models[name] = classifier

        count = max(
            int(_TABLE_PRODUCTS / (products_per_image(original, run.test.shape) + 1)),
            _FEWEST_SCORED,
        )
        test = run.test.first(count, args.seed)
        scores = scoreboard.score_all(run, test, min(count // 10, scoreboard.SAMPLE))
        best = _judge(run, test, scores)
        scoreboard.save(run, test, scores, best)
    return 1 if run.unfit else 0


def _load(args: Namespace, quiet: bool = False) -> Classifier:
    classifier = models.load(Namespace(**vars(args) | {"quiet": quiet or args.quiet}), args.names)
    check_trainable(classifier)
    return classifier


def _checked_run(args: Namespace, classifier: Classifier) -> Run:
    """All that could waste a long training is refused first."""
    model, run = classifier.model, Run(args, classifier)
    run.info(f"the images are fed to the model {models.feeding(classifier)}")
    for name in args.defense:
        if check_layers := DEFENSES[name].check:
            check_layers(classifier, run.train.shape)
    if run.data.test.for_training_only and not is_ours(model):
        raise InputError(
            f"by their name, {run.data.test.origin} are training images, so none could test the "
            "model; give the folder that holds both them and the test images"
        )
    if seen := seen_by(model):
        run.test = run.test.without(np.concatenate(seen))
        if not len(run.test):
            raise InputError("the model was trained on all the test images; give other ones")
    elif not run.data.train:
        info(
            "note: if your own training used the images that are kept back, both rows of the "
            "table will flatter; to rule that out, give --data a train/ and a test/ folder"
        )
    try:
        for warning in check(classifier, run.data.test, runs_cascade=False):
            print("[WARNING]", warning)
    except OnlyGuesses:
        head = [layer for layer in leaf_layers(model) if getattr(layer, "weights", ())][-1]
        if is_trained(head.weights):  # a new head may guess
            raise
    except InputError as error:
        if args.data:
            raise
        raise InputError(f"{error}; without --data, the images are MNIST's digits") from error
    run.names = names_for(classifier.classes, run.train.names or classifier.names)
    if len(missing := np.setdiff1d(np.arange(classifier.classes), run.train.labels)):
        raise InputError(
            f"there are no training images of the class {run.names[missing[0]]!r}, which the model "
            "would forget; give images of all its classes"
        )
    with tempfile.TemporaryDirectory() as folder:
        try:
            model.save(Path(folder, "model.keras"))
        except (TypeError, ValueError, NotImplementedError) as error:
            problem = f"Keras cannot save the model ({first_line(error)})"
            raise InputError(f"{problem}; give each custom layer a get_config") from error
    return run


def _run_from_imagenet(args: Namespace) -> Run:
    if args.model == "keras":
        raise InputError("to start from ImageNet weights, give --model resnet18 or resnet50")
    if name := next(filter(vars(args).get, PIPELINE_DEFAULTS), None):
        flag = run_folder.flag(name)
        raise InputError(f"{flag} is for your own model; leave it out, and see --image-size")
    return Run(args)


def _original_file(args: Namespace) -> Path:
    return args.output_dir / "original.keras"


def _with_new_head(run: Run) -> Classifier:
    start_tensorflow()
    from ..zoo.new_head import with_new_head

    if not (file := _original_file(run.args)).exists():
        run.info(f"fitting a new head to {run.args.model}, as the original to compare with...")
        keras.utils.set_random_seed(run.args.seed)
        model = with_new_head(run.args.model, run.train, len(run.names))
        return Classifier(save_model(model, file))
    return Classifier(load_model(file))


@contextmanager
def _opened_up(model: keras.Model) -> Iterator[None]:
    """A head cannot make up for features that an attacker controls. What was frozen is again."""
    flags = [(part, part.trainable) for part in (*model._flatten_layers(), *model.weights)]
    before = len(model.trainable_weights)
    for layer in model._flatten_layers():  # the model's own flag reaches none if it is True already
        layer.trainable = True
    if opened := len(model.trainable_weights) - before:
        what = f"{opened} frozen of its {before + opened} weight arrays"
        info(f"opening up {what}: training a head alone would not harden the model")
    try:
        yield
    finally:
        for part, was_trainable in flags:  # outer layers first, since each sets all within it
            part.trainable = was_trainable


def _judge(run: Run, test: Split, scores: Mapping[str, Scores]) -> str | None:
    """Say what each result paid for what. Returns the best of those that helped."""
    before, (kappa, by_class) = scores["original"], _skills(run, "original", test)
    for name, after in [*scores.items()][1:]:
        new_kappa, new_by_class = _skills(run, name, test)
        clean, robust = (_change(before[key], after[key]) for key in ("clean", "all_attacks"))
        info(f"{name} took clean accuracy {clean},")
        info(f"and accuracy under all attacks at eps {describe(run.args.eps)} {robust}")
        worst = min(by_class, key=lambda label: new_by_class[label] - by_class[label])
        if new_by_class[worst] < by_class[worst]:
            fall = _change(by_class[worst], new_by_class[worst])
            kind = "[WARNING]" if new_by_class[worst] < by_class[worst] / 2 else "[INFO]"
            print(kind, f"the class {run.names[worst]} paid most: its clean accuracy went {fall}")
        if new_kappa < _SKILL_KEPT * kappa:
            run.unfit.setdefault(name, "it lost over half of its lead over guessing")
        if not _is_more_robust(run, name, scores, len(test)):
            run.unfit.setdefault(name, "it is no more robust than the original, beyond noise")

    for name, reason in run.unfit.items():
        complain(f"hardening with {name} did not help: {reason}")
    helped = [name for name in run.args.defense if name not in run.unfit]
    if best := max(helped, key=lambda name: scores[name]["all_attacks"], default=None):
        info(f"use {run.args.output_dir / best}.keras, which takes the same inputs as the original")
        if scores[best]["all_attacks"] < _STILL_WEAK * scores[best]["clean"]:
            checkpoint = read_checkpoint(run_folder.checkpoint_path(run.args.output_dir, best))
            higher = 3 * checkpoint.run["recipe"]["learning_rate"]
            remedy = f"try --learning-rate {higher:.2g}, or more --epochs or data"
            info(f"note: attacks still undo most of its right answers; {remedy}")
    else:
        info("keep the original, or try another --eps or --learning-rate, or more --epochs or data")
    return best


def _is_more_robust(run: Run, name: str, scores: Mapping[str, Scores], images: int) -> bool:
    """Beyond noise: image by image, as `--baseline` judges, or else by the estimate's interval."""
    old, new = run.per_image["original"].standing, run.per_image[name].standing
    if old is not None and new is not None:
        return 2 * sign_test(int(np.sum(new & ~old)), int(np.sum(old & ~new))) < CHANCE
    return wilson(scores[name]["all_attacks"], images)[0] > scores["original"]["all_attacks_high"]


def _change(before: float, after: float) -> str:
    return f"from {before:.1%} to {after:.1%} ({100 * (after - before):+.1f} points)"


def _skills(run: Run, name: str, test: Split) -> tuple[float, dict[int, float]]:
    """A model's kappa, and its accuracy on each class."""
    answers, labels = run.per_image[name].answers, test.labels
    by_class = {label: np.mean(answers[labels == label] == label) for label in np.unique(labels)}
    return skill(answers, labels, run.models[name].classes).kappa, by_class
