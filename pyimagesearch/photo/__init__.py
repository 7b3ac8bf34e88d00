"""Photos in, verified adversarial files out."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np

from ..adversary import Search, Settings, generate_targeted_adversaries
from ..attacks import transfer
from ..attacks.views import Views
from ..classifier import Classifier, check_finite
from ..errors import InputError
from ..losses import per_image_classes
from ..speed.imports import tf
from ..utils import imagenet_names
from . import handling
from .results import Adversary, goals_for, judge
from .smallest import smallest
from .views import Canvas, CanvasViews, canvas_for
from .workers import leave_if_stopped, side_by_side

type Models = Classifier | Sequence[Classifier] | Mapping[str, Classifier]


def attack_photos(
    classifier: Models,
    photos: Sequence[Any],
    target: int | Sequence[int] | None,
    settings: Settings = Settings(),  # noqa: B008 (it is frozen)
    *,
    source: int | None = None,
    on_step: Callable[..., None] | None = None,
) -> list[Adversary]:
    """Attack each photo, encode it as a file, and ask the model what that file shows.

    classifier: the model to fool; or several, in a list or by name.
    photos: uint8 RGB or grey arrays of any size, or what `read_photo` gives.
    target: the class to reach, for all photos or for each; None for any wrong class.
    settings: the budget, the goal and the file's format.
    source: the class to leave; by default each model's own answer.
    on_step: as in `generate_targeted_adversaries`, for each batch of photos.
    """
    if not len(photos):
        return []
    models = checked_models(classifier)
    canvases = [canvas_for(photo, [*models.values()], settings) for photo in photos]
    sources, targets = (
        repeat(None) if given is None else per_image_classes(given, len(photos)).tolist()
        for given in (source, target)
    )
    jobs = zip(canvases, sources, targets, strict=False)
    results = [*attack_each(models, jobs, settings, on_step)]
    check_finite(np.fmax.reduce([x.before.confidence for x in results]))  # for some, it is a miss
    return results


def attack_each(
    models: Mapping[str, Classifier],
    jobs: Iterable[tuple],
    settings: Settings,
    on_step: Callable[..., None] | None = None,
) -> Generator[Adversary]:
    """The same, lazily, for any number of (canvas, source, target)."""
    attack = partial(_attack_batch, models, settings, on_step)
    return side_by_side(attack, jobs, [*models.values()], settings.keep_size)


def _attack_batch(
    models: Mapping[str, Classifier],
    settings: Settings,
    on_step: Callable[..., None] | None,
    jobs: Sequence[tuple],
) -> list[Adversary]:
    canvases, goals = [job[0] for job in jobs], [goals_for(models, *job) for job in jobs]
    targets = [each[0].target for each in goals]
    targeted = targets[0] is not None
    levels, wanted, steps = settings.filled_in(targeted)

    def attack(rows: np.ndarray, levels: int, confidence: float) -> list[Adversary]:
        """On these rows of the photos: all of them, unless `smallest` asks for some again."""
        views, search = _way_to_search([canvases[row] for row in rows], settings, levels)
        losses = defaultdict(list)

        def note_step(step: int, loss: dict[int, float], last: bool) -> None:
            leave_if_stopped()
            for index, value in loss.items():
                losses[rows[index]].append(float(value))
            if on_step:
                on_step(step, loss, last)

        delta = generate_targeted_adversaries(
            [*models.values()],
            views.base,
            tf.Variable(tf.zeros_like(views.base)),
            np.transpose([[goal.source for goal in goals[row]] for row in rows]),
            [targets[row] for row in rows] if targeted else None,
            steps,
            eps=levels / 255,
            confidence=confidence,
            learning_rate=settings.learning_rate,
            views=views,
            search=search,
            on_step=note_step,
        )
        results, used = [], replace(settings, eps=levels / 255)
        for row, change in zip(rows, delta.numpy(), strict=True):
            result = judge(models, canvases[row], canvases[row].encode(change), goals[row], used)
            results.append(replace(result, losses=losses[row]))
        return results

    if settings.smallest:
        return smallest(attack, len(jobs), levels, wanted)
    return attack(np.arange(len(jobs)), levels, wanted)


def _way_to_search(canvases: list[Canvas], settings: Settings, levels: int) -> tuple[Views, Search]:
    if not (settings.sturdy or settings.transfer):
        return CanvasViews(canvases), Search()
    rng = np.random.default_rng(settings.seed)
    views = handling.OneAtRandom(canvases, rng, settings.sturdy)
    if settings.transfer:
        return transfer.Distorted(views, levels / 255, rng), transfer.SEARCH
    return views, handling.SEARCH


def checked_models(given: Models) -> dict[str, Classifier]:
    """By name. A class has to mean the same to all of them."""
    if not isinstance(given, Mapping):
        listed = given if isinstance(given, Sequence) else [given]
        given = {f"model {number}": model for number, model in enumerate(listed, start=1)}
    if not given or not all(isinstance(model, Classifier) for model in given.values()):
        raise InputError("give each model as Classifier(model, ...), which says how it is fed")
    for model in given.values():
        model.check_declaration()
    if len({model.classes for model in given.values()}) > 1:
        counts = ", ".join(f"{name} has {model.classes}" for name, model in given.items())
        raise InputError(f"the models have other classes ({counts}); attack them one by one")
    lists = {tuple(model.names) for model in given.values()} - {()}
    is_reordered = len({*map(frozenset, lists)}) < len(lists)
    if is_reordered or len(lists - {imagenet_names()}) > 1:  # whose classes have many spellings
        raise InputError(
            "the models name their classes differently; attack them one by one or, if the "
            "classes are the same and in one order, name them with --classes"
        )
    return dict(given)
