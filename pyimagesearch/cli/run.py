"""One run of the training script: its data, and the models that it has made so far."""

from __future__ import annotations

import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from ..budget import describe
from ..datasets import copies_note, load_data
from ..datasets.splits import Split, data_digest
from ..defenses import DEFENSES, defend
from ..defenses.checkpoints import History
from ..errors import InputError, TrainingFailed
from ..speed.imports import keras
from ..zoo import runs
from ..zoo.files import check_keras_defaults, load_model, save_model
from ..zoo.seen import Seen, remember, seen_by, weights_digest
from . import info
from .run_folder import checkpoint_path

MAX_SIDE = 256  # the networks' dense layers grow with the pixels: here, to 34 or 67 million weights
_MAX_CLASSES = 10_000
_ADVERSARIES, _ADVERSARY_VALUES = 10_000, 100_000_000  # the tutorial's number, if it fits 400 MB


class Run:
    def __init__(self, args: Namespace) -> None:
        size, options = args.image_size, {"on_white": True, "ignore": args.output_dir}
        whole = load_data(args.data, shape=(size, size, None), classes=args.classes, **options)
        self.args, self.data = args, whole.limited(args.limit) if args.limit else whole
        self.train, self.test = self.data.for_training()
        self.digest = data_digest(self.train.digests, self.train.labels)
        classes = max(self.train.labels.max(), self.test.labels.max()) + 1
        self.names = self.train.names or tuple(map(str, range(classes)))
        self.verbose = 0 if args.quiet else 1 if sys.stdout.isatty() else 2  # a log gets no bar
        self.models: dict[str, keras.Model] = {}
        self.histories: dict[str, History] = {}
        self.tutorial: dict[str, dict[str, float]] = {}
        self.unfit: dict[str, str] = {}  # the models not to use, each with the reason
        self._describe_data()
        self._check_data(whole.train or whole.test)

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
        """`SimpleCNN` or `LargeCNN`, as `--arch` or else `default` says."""
        from ..defenses.largecnn import LargeCNN
        from ..simplecnn import SimpleCNN

        check_keras_defaults()
        return LargeCNN if (self.args.arch or default) == "large" else SimpleCNN

    @contextmanager
    def saving(self, name: str, model: Any, images: Split, epochs: int) -> Iterator[dict]:
        """Yield the options with which `model.fit` can be resumed, and then save the network."""
        from ..defenses.supervisor import Supervisor

        run = {"defense": name, "data": data_digest(images.digests, images.labels)}
        run |= {key: getattr(self.args, key) for key in ("eps", "seed", "learning_rate")}
        supervisor = Supervisor(model, checkpoint_path(self.args.output_dir, name), run)
        with supervisor.watching(Seen(images.digests), epochs) as done:
            yield {"initial_epoch": done, "callbacks": [supervisor], "verbose": self.verbose}
        self._keep(name, model.network, supervisor.history)

    def train_defense(self, name: str) -> None:
        """One of those that meet fresh attacks in training. They never see the test images."""
        args, defense = self.args, DEFENSES[name]
        self.info(f"training with the {name} defense at eps {describe(args.eps)}...")
        recipe = defense.recipe(args.eps)
        height, width, depth = self.train.shape
        keras.utils.set_random_seed(args.seed)  # so that it does not matter which others ran
        model = self.architecture(recipe.arch).build(width, height, depth, len(self.names))
        if defense.initialise:
            defense.initialise(model)
        if defense.fine_tunes:
            model.set_weights(self.models["undefended"].get_weights())
            remember(model, seen_by(self.models["undefended"]))
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # see the table
                history = defend(
                    model,
                    self.train,
                    name,
                    eps=args.eps,
                    input_range=(0, 1),
                    epochs=args.epochs or (args.limit and recipe.epochs),
                    recipe=replace(
                        recipe, learning_rate=args.learning_rate or recipe.learning_rate
                    ),
                    checkpoint=checkpoint_path(args.output_dir, name),
                    seed=args.seed,
                    verbose=self.verbose,
                )
        except TrainingFailed as error:
            self.unfit[name] = f"{str(error).partition(', so ')[0]}, and was not saved"
            return
        if history.collapsed and (best := history.best_epoch):
            info(f"note: {name} collapsed in epoch {history.collapsed[0]}; epoch {best} is kept")
        self._keep(name, model, history)

    def _keep(self, name: str, model: keras.Model, history: History) -> None:
        path = self.args.output_dir / f"{name}.keras"
        copies = (load_model(path), model) if path.exists() else ()  # as a resumed run finds it
        if len({weights_digest(copy.get_weights()) for copy in copies}) > 1:
            raise InputError(f"{path} is not the model that this run made; move it, and resume")
        self.models[name], self.histories[name] = save_model(model, path), history

    def _describe_data(self) -> None:
        self.info(f"training on {self.train.describe()}")
        info(self.train.describe_classes(self.train.names))
        source = f"from {self.test.origin}" if self.data.train else "kept back from those"
        self.info(f"testing on {len(self.test)} images, {source}")
        twins = self.data.test_size - len(self.test)
        for note in [*self.data.notes, *[copies_note(twins)] * (twins > 0)]:
            info(note)

    def _check_data(self, whole: Split) -> None:
        args, (height, width, _) = self.args, whole.shape
        if args.resumed:  # the same data passed the other checks when the run began
            stored = args.digest or args.fingerprint
            if stored != (self.digest if args.digest else runs.fingerprint(whole)):
                links = "" if args.digest else " (and no linked subfolders, which it passed over)"
                raise InputError(f"the run to resume had other data{links}; give that with --data")
            return
        if len(np.unique(self.train.labels)) < 2 or len(self.names) > _MAX_CLASSES:
            raise InputError(f"training needs 2 to {_MAX_CLASSES:,} classes, numbered from 0")
        for index in np.setdiff1d(np.arange(len(whole.names)), whole.labels):
            name = whole.names[index]
            raise InputError(f"the class {name!r} has no images; fill or remove its folder")
        if args.image_size and (height, width) != (args.image_size,) * 2:
            raise InputError("--image-size is for class folders; resize the arrays, or drop it")
        if height * width > MAX_SIDE**2:
            raise InputError(
                f"images of {width}x{height} would give the network a huge dense layer; "
                f"shrink them to {MAX_SIDE}x{MAX_SIDE} or less"
            )
