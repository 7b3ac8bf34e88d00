"""A model's figures during training, and what they say: collapsed, or worse off than before."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from ..classifier import Classifier
from ..datasets.splits import Split
from ..robustness.guessing import given_up, skill
from .checkpoints import History

Logs = dict[str, float]
_LOW_FIGURES = 0.05  # early in a run, robustness can halve by mere noise
_NOTABLE_LOSS = 0.05  # of clean accuracy


def validate(
    classifier: Classifier, split: Split, eps: float, is_robust: Callable, prefix: str
) -> Logs:
    """`prefix` is "val" for images that the model is not trained on, and "seen" for others."""
    answers, robust = [], []
    for images, labels in split.chunks():
        logits = classifier.logits(images)
        answers.append(np.where(np.isfinite(logits).all(axis=1), logits.argmax(axis=1), -1))
        robust.append(is_robust(classifier, images, labels, eps) & (answers[-1] == labels))
    said = np.concatenate(answers)
    logs = {
        "accuracy": np.mean(said == split.labels),
        "robust_accuracy": np.concatenate(robust).mean(),
        "images": len(split),
        **skill(said, split.labels, logits.shape[1])._asdict(),
    }
    return {f"{prefix}_{name}": float(value) for name, value in logs.items()}


def figure(logs: Mapping[str, float], name: str) -> float:
    """One of those figures under either prefix, or 0."""
    return logs.get(f"val_{name}", logs.get(f"seen_{name}", 0))


def standard_error(logs: Logs) -> float:
    """Of an accuracy on the validation images, at most."""
    return max(figure(logs, "images"), 1) ** -0.5 / 2


def has_diverged(logs: Logs) -> bool:
    """Only finite figures are logged."""
    return "loss" not in logs


def has_collapsed(logs: Logs, peak: float, before: Logs) -> bool:
    """NaN, guessing, or the loss of half the `peak` robustness or half the accuracy from before."""
    noise = standard_error(logs)
    return (
        has_diverged(logs)
        or bool(figure(logs, "guesses"))
        or figure(logs, "robust_accuracy") < peak / 2 - max(_LOW_FIGURES, noise)
        or figure(logs, "accuracy") < figure(before, "accuracy") / 2 - noise
    )


def is_worse(after: Logs, before: Logs) -> bool:
    """No more robust than before, and the two accuracies together are lower beyond the noise."""
    noise = 2 * standard_error(before)
    accuracy, robustness = (
        figure(after, name) - figure(before, name) for name in ("accuracy", "robust_accuracy")
    )
    is_less = robustness <= 0 and robustness + min(accuracy, 0) < -noise
    return is_less and not figure(before, "guesses")


def shortcomings(
    classifier: Classifier, split: Split, history: History, before: Logs
) -> Iterator[str]:
    """What the user should know of a model that is kept."""
    after, remedy = history.kept, "try more epochs, less eps or a larger network"
    if not history.best_epoch:
        yield f"the model still only guesses; {remedy}"
        return
    if figure(after, "accuracy") < figure(before, "accuracy") - _NOTABLE_LOSS:
        yield f"robustness had a price: {comparison(after, before)}"
    if figure(after, "robust_accuracy") < standard_error(after):
        yield f"the model does not resist yet ({comparison(after, before)}); {remedy}"
    answers = np.concatenate([classifier.predict(images) for images, _ in split.chunks()])
    if classes := given_up(answers, split.labels):
        yield f"the model gave up classes {classes}, and never names them; {remedy}"


def comparison(after: Logs, before: Logs) -> str:
    return f"on {figure(before, 'images'):.0f} validation images, " + ", ".join(
        f"{title} accuracy went from {figure(before, name):.1%} to {figure(after, name):.1%}"
        for title, name in (("clean", "accuracy"), ("robust", "robust_accuracy"))
    )
