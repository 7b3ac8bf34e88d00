"""What an evaluation found: in all, for each class and for each image."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..budget import is_within
from ..errors import InputError
from .baseline import Comparison
from .gallery import Example
from .statistics import wilson

FORMAT = 1


@dataclass
class Result:
    """The figures at one eps."""

    eps: float
    after: dict[str, float]  # the accuracy left after each attack and all before it
    robust: np.ndarray = field(repr=False)  # for each image, whether it withstood them all
    proved: np.ndarray | None = field(repr=False)  # None where the model or norm allows no proof
    carried_over: float | None = None  # the accuracy that the examples for a smaller eps left
    attack_success: float | None = None  # the share that broke, of the images that were right

    @property
    def proved_accuracy(self) -> float | None:
        return None if self.proved is None else float(self.proved.mean())

    @property
    def robust_accuracy(self) -> float:
        return float(self.robust.mean())

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval: what other images from the same source could give."""
        return wilson(self.robust_accuracy, len(self.robust))

    def as_json(self) -> dict[str, Any]:
        same = ("eps", "robust_accuracy", "proved_accuracy", "interval", "attack_success")
        renamed = {"accuracy_carried_over": self.carried_over, "accuracy_after": self.after}
        return {name: getattr(self, name) for name in same} | renamed


class ImageResult(NamedTuple):
    """Classes are indices. The example is the nearest found: for several eps, at the smallest."""

    file: str | None  # for class folders
    label: int
    prediction: int  # for the clean image
    became: int | None  # the answer for its example
    attack: str | None  # that made the example
    distance: float | None  # of the example; 0 if the prediction is wrong, None if unbroken
    proved_distance: float | None  # no change within this can break it
    row: int  # its position among the test images
    id: str  # a hash of its file or its pixels
    robust: list[bool]  # at each eps, in the order of `Report.results`


class ClassResult(NamedTuple):
    label: int
    name: str
    images: int
    clean_accuracy: float
    robust_accuracy: float | None  # at the last eps
    median_distance: float | None  # with `smallest`, unless half the images are unbroken
    becomes: int | None  # the commonest wrong answer, with or without an attack
    becomes_images: int


@dataclass
class Report:
    norm: str
    results: list[Result]  # in the order that the eps were given
    per_image: list[ImageResult] = field(repr=False)  # in the order of the data
    names: tuple[str, ...] = field(repr=False)  # of the classes
    smallest: bool  # whether each distance was made as small as we could
    warnings: list[str]
    run: dict[str, Any] = field(repr=False)  # what it would take to repeat this
    seen_in_training: int  # how many images were passed over for that reason
    weakest: list[Example] = field(repr=False)  # a few, from different classes
    # On request, the example for every image: the smallest, or else for the last eps. It is the
    # clean image where none was found.
    adversarial: np.ndarray | None = field(repr=False)
    comparisons: list[Comparison] = field(default_factory=list)  # with a baseline

    @property
    def images(self) -> int:
        return len(self.per_image)

    @property
    def rows(self) -> np.ndarray:
        """Where in the data each of the images is."""
        return np.array([image.row for image in self.per_image])

    @property
    def clean_accuracy(self) -> float:
        return _clean_accuracy(self.per_image)

    @property
    def distances(self) -> np.ndarray | None:
        """With `smallest`: 0 where the model is wrong anyway, and infinite where nothing broke."""
        return _distances(self.per_image) if self.smallest else None

    @property
    def median_distance(self) -> float | None:
        """Over all the images. None without `smallest`, or if half of them are unbroken."""
        return _median(self.per_image) if self.smallest else None

    @property
    def median_when_right(self) -> float | None:
        """The same, over the images that the model had right."""
        right = [image for image in self.per_image if image.prediction == image.label]
        return _median(right) if self.smallest and right else None

    @property
    def proved_distances(self) -> np.ndarray | None:
        """Lower bounds on `distances`, where the model allows a proof."""
        bounds = [image.proved_distance for image in self.per_image]
        return None if None in bounds else np.array(bounds)

    def accuracy_at(self, eps: float) -> float:
        """A point of the curve: the share of the images with no known example within eps."""
        if not self.smallest:
            raise InputError("only smallest=True gives the whole curve; for each eps, see results")
        return float(np.mean(~is_within(_distances(self.per_image), eps)))

    @cached_property
    def per_class(self) -> list[ClassResult]:
        """The classes that have images, the weakest first."""
        groups = defaultdict(list)
        for image in self.per_image:
            groups[image.label].append(image)

        def strength(label: int) -> tuple:
            images = groups[label]
            median = np.median(_distances(images)) if self.smallest else 0
            robust = np.mean([image.robust[::-1] for image in images], axis=0)
            return median, *robust, _clean_accuracy(images), label

        return [self._class_result(label, groups[label]) for label in sorted(groups, key=strength)]

    def _class_result(self, label: int, images: list[ImageResult]) -> ClassResult:
        answers = Counter(x.prediction if x.became is None else x.became for x in images)
        del answers[label]
        return ClassResult(
            label,
            self.name_of(label),
            len(images),
            _clean_accuracy(images),
            float(np.mean([image.robust[-1] for image in images])) if self.results else None,
            _median(images) if self.smallest else None,
            *next(iter(answers.most_common(1)), (None, 0)),
        )

    def name_of(self, index: int | None) -> str:
        """A model that answers NaN has the class -1."""
        if index is None or index < 0:
            return "" if index is None else "NaN"
        return self.names[index] if index < len(self.names) else str(index)

    def as_json(self) -> dict[str, Any]:
        facts = ("images", "clean_accuracy", "norm", "seen_in_training", "warnings", "run")
        content = {"format": FORMAT} | {name: getattr(self, name) for name in facts}
        content["results"] = [result.as_json() for result in self.results]
        content["baseline"] = [comparison.as_json() for comparison in self.comparisons]
        content["per_class"] = [result._asdict() for result in self.per_class]
        if self.smallest:
            content["median_distance"] = self.median_distance
            content["median_when_right"] = self.median_when_right
            content["distances"] = [image.distance for image in self.per_image]
        return content | {"per_image": [image._asdict() for image in self.per_image]}


def _clean_accuracy(images: list[ImageResult]) -> float:
    return sum(image.prediction == image.label for image in images) / len(images)


def _distances(images: list[ImageResult]) -> np.ndarray:
    return np.array([math.inf if image.distance is None else image.distance for image in images])


def _median(images: list[ImageResult]) -> float | None:
    median = float(np.median(_distances(images)))
    return median if median < math.inf else None
