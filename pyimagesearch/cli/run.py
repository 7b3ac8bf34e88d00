"""One run of the training script: its data, and the models that it has made so far."""

import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..budget import describe
from ..classifier import Classifier
from ..datasets import copies_note
from ..datasets.splits import Split, data_digest
from ..defenses import DEFENSES, defend, recipe_for
from ..defenses.checkpoints import History, read_checkpoint
from ..defenses.networks import NETWORKS
from ..errors import InputError, TrainingFailed
from ..speed.imports import keras
from ..speed.processor import prefer_onednn
from ..zoo.files import check_keras_defaults, holds_weights_of, save_model
from ..zoo.seen import Seen, remember, seen_by
from . import info, run_data
from .run_folder import checkpoint_path

_FILLS_EVERY_KERNEL = 16  # pixels a side, from which no map of a new network is smaller than that
_ADVERSARIES, _ADVERSARY_VALUES = 10_000, 100_000_000  # the tutorial's number, if it fits 400 MB


class ImageResults(NamedTuple):
    """Of one model, for each test image."""

    answers: np.ndarray  # without an attack
    standing: np.ndarray | None  # under all attacks; None if only a sample met them


class Run:
    """`model` is the user's own, for which the data is then read."""

    def __init__(self, args: Namespace, model: Classifier | None = None) -> None:
        info(f"loading {args.data or 'MNIST'} dataset...", args.quiet)
        whole = run_data.load(args, model)
        self.args, self.data = args, whole.limited(args.limit) if args.limit else whole
        self.train, self.test = self.data.for_training()
        self.digest = data_digest(self.train.digests, self.train.labels)
        classes = max(self.train.labels.max(), self.test.labels.max()) + 1
        self.names = self.train.names or args.names or tuple(map(str, range(classes)))
        self.verbose = 0 if args.quiet else 1 if sys.stdout.isatty() else 2  # a log gets no bar
        self.models: dict[str, Classifier] = {}
        self.histories: dict[str, History] = {}
        self.per_image: dict[str, ImageResults] = {}
        self.tutorial: dict[str, dict[str, float]] = {}
        self.unfit: dict[str, str] = {}  # the models not to use, each with the reason
        self._describe_data()
        if args.resumed:
            run_data.check_same(args, whole.train or whole.test, self.digest)
            self.info(f"resuming the run in {args.output_dir}; finished epochs are skipped")
        else:
            run_data.check(args, whole.train or whole.test, self.train, self.names)
        if args.model or min(self.train.shape[:2]) >= _FILLS_EVERY_KERNEL:
            prefer_onednn()  # for our own networks: the user's has loaded TensorFlow already

    def info(self, message: str) -> None:
        info(message, self.args.quiet)

    def print_score(self, heading: str, loss: float, accuracy: float) -> None:
        self.tutorial[heading] = {"loss": loss, "accuracy": accuracy}
        info(f"{heading}:")
        info(f"loss: {loss:.4f}, acc: {accuracy:.4f}\n")

    def to_attack(self, split: Split) -> Split:
        """As many of these images as the tutorial makes adversaries of."""
        count = min(_ADVERSARIES, _ADVERSARY_VALUES // int(np.prod(split.shape)))
        return split.hold_out(count, self.args.seed)[1]

    def architecture(self, default: str) -> Any:
        """`SimpleCNN` or one of `NETWORKS`, as `--arch` or else `default` says."""
        from ..simplecnn import SimpleCNN

        check_keras_defaults()
        return NETWORKS.get(self.args.arch or default, SimpleCNN)

    @contextmanager
    def saving(self, name: str, model: Any, images: Split, epochs: int) -> Iterator[dict]:
        """Yield the options with which `model.fit` can be resumed, and then save the network."""
        from ..defenses.supervisor import Supervisor

        run = {"defense": name, "data": data_digest(images.digests, images.labels)}
        run |= {key: getattr(self.args, key) for key in ("eps", "seed", "learning_rate")}
        supervisor = Supervisor(model, checkpoint_path(self.args.output_dir, name), run)
        with supervisor.watching(Seen(images.digests), epochs) as done:
            if (self.args.output_dir / f"{name}.keras").exists():
                done = epochs  # a saved model stays as it is, even if a defense is added to the run
            yield {"initial_epoch": done, "callbacks": [supervisor], "verbose": self.verbose}
        self.histories[name] = supervisor.history
        self._keep(name, model.network)

    def train_new(self, name: str) -> None:
        """A new network, with one of the defenses that meet fresh attacks in training."""
        defense, (height, width, depth) = DEFENSES[name], self.train.shape
        args, checkpoint = self.args, checkpoint_path(self.args.output_dir, name)
        may_grow = not args.arch
        recipe = recipe_for(defense, args.eps, args.effort, depth, checkpoint, may_grow=may_grow)
        keras.utils.set_random_seed(self.args.seed)  # so that it does not matter which others ran
        model = self.architecture(recipe.arch).build(width, height, depth, len(self.names))
        self.info(f"{name} gets the network {args.arch or recipe.arch}")
        if defense.initialise:
            defense.initialise(model)
        if defense.builds_on_undefended:
            undefended = self.models["undefended"].model
            model.set_weights(undefended.get_weights())
            remember(model, seen_by(undefended))
        epochs = self.args.epochs or (self.args.limit and recipe.epochs)  # a trial stays quick
        if self.defend(name, Classifier(model, (0, 1)), recipe=recipe, epochs=epochs):
            self._keep(name, model)

    def defend(self, name: str, classifier: Classifier, **options: Any) -> bool:
        """Whether there is a model to keep. It never sees the test images."""
        from .estimate import Estimate

        args, checkpoint = self.args, checkpoint_path(self.args.output_dir, name)
        self.info(f"training with the {name} defense at eps {describe(args.eps)}...")
        self.info("accuracy and loss are under attack and can look poor; go by what follows them")
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # see the table
                history = defend(
                    classifier,
                    self.train,
                    name,
                    eps=args.eps,
                    effort=args.effort,
                    learning_rate=args.learning_rate,
                    callbacks=[] if args.quiet else [Estimate()],
                    checkpoint=checkpoint,
                    seed=args.seed,
                    verbose=self.verbose,
                    **options,
                )
        except TrainingFailed as error:
            self.unfit[name] = f"{error.cause}, and was not saved"
            self.histories[name] = read_checkpoint(checkpoint).history
            return False
        # A new network guesses at first, which is no news.
        later = [epoch for n, epoch in enumerate(history.collapsed, 1) if epoch > n or args.model]
        if later and (best := history.best_epoch):
            info(f"note: {name} collapsed in epoch {later[0]}; epoch {best} is kept")
        self.histories[name] = history
        return True

    def file_for(self, name: str, model: keras.Model) -> Path:
        """A resumed run may find the file there already, and then it must be this very model."""
        path = self.args.output_dir / f"{name}.keras"
        if path.exists() and not holds_weights_of(path, model):
            raise InputError(f"{path} is not the model that this run made; move it, and resume")
        return path

    def _keep(self, name: str, model: keras.Model) -> None:
        self.models[name] = Classifier(save_model(model, self.file_for(name, model)))

    def _describe_data(self) -> None:
        self.info(f"training on {self.train.describe()}")
        info(self.train.describe_classes(self.train.names))
        source = f"from {self.test.origin}" if self.data.train else "kept back from those"
        self.info(f"testing on {len(self.test)} images, {source}")
        twins = self.data.test_size - len(self.test)
        for note in [*self.data.notes, *[copies_note(twins)] * (twins > 0)]:
            info(note)
