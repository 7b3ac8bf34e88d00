"""When a robustness figure cannot be trusted. Each check raises, or returns warnings.

After Carlini et al., "On Evaluating Adversarial Robustness" (2019),
https://arxiv.org/abs/1902.06705.
"""

from collections import Counter

import numpy as np

from ..attacks.goals import check_classes
from ..classifier import Classifier
from ..errors import InputError
from ..losses import NO_TARGET, cross_entropy
from ..splits import Split
from .report import Result

_CLASS_ORDER = (
    "Keras numbers class folders alphabetically (0, 1, 10, 2); "
    "if the model does not, list its classes in order with --classes"
)


def check_outputs(classifier: Classifier, images: np.ndarray) -> None:
    """The model must give one finite answer for an image, and our logits must reproduce it."""
    outputs, again = classifier.outputs(images), classifier.outputs(images)
    if not np.isfinite(outputs).all():
        raise InputError(
            "the model's outputs are NaN or infinite; check its weights and input range"
        )
    if not np.allclose(outputs, again, rtol=1e-4, atol=1e-6):
        raise InputError(
            "the model's outputs are random, so these attacks would overstate its robustness; "
            "remove what is random at inference, such as Dropout called with training=True"
        )
    if np.abs(classifier.outputs(images[:1]) - outputs[:1]).max() > 0.02 * np.abs(outputs).max():
        raise InputError(
            "the model's answer for an image depends on the rest of its batch; "
            "remove any training=True from its BatchNormalization"
        )
    logits, rows = classifier.logits(images), np.arange(len(images))
    shortfall = logits.max(axis=1) - logits[rows, classifier.predict(images)]
    if not (shortfall <= 0.02 * np.abs(logits).max()).all():
        raise InputError(
            "the model's answers do not follow its logits, as when several sigmoid outputs all "
            "round to 1; end it with a softmax, one sigmoid, or no activation"
        )


def check_gradients(classifier: Classifier, images: np.ndarray, labels: np.ndarray) -> list[str]:
    # A little noise, since a blank image can sit on a ReLU's kink.
    nearby = (images + np.random.default_rng(0).uniform(-0.01, 0.01, images.shape)).clip(0, 1)
    try:
        gradient = classifier.gradient(
            cross_entropy, nearby, labels, np.full_like(labels, NO_TARGET)
        )[2]
    except LookupError:  # an operation with no gradient
        gradient = np.zeros_like(images)
    flat = gradient.reshape(len(images), -1)
    share = np.mean(~flat.any(axis=1) | ~np.isfinite(flat).all(axis=1))
    problem = f"the gradient is zero or NaN on {share:.0%} of the images tried"
    if share > 0.5:
        raise InputError(
            f"{problem}, so gradient attacks would overstate the model's robustness; "
            "remove any rounding layer, or get an upper bound with --attacks square"
        )
    return [f"{problem}, so the true figure may be lower"] if share else []


def check_accuracy(classifier: Classifier, sample: Split) -> list[str]:
    """Poor clean accuracy mostly means that the model is not being fed as it was trained."""
    logits = np.concatenate([classifier.logits(images) for images, _ in sample.chunks()])
    classes, answers, labels = logits.shape[1], logits.argmax(axis=1), sample.labels
    if sample.names and len(sample.names) != classes:
        raise InputError(
            f"the data names {len(sample.names)} classes and the model has {classes}, so their "
            "order would be a guess; list all the model's classes in order with --classes"
        )
    check_classes(logits, labels)
    accuracy, chance = np.mean(answers == labels), 1 / classes

    usual = {c: Counter(answers[labels == c]).most_common(1)[0] for c in np.unique(labels)}
    renumbered = sum(count for _, count in usual.values()) / len(labels)
    one_to_one = len({answer for answer, _ in usual.values()}) == len(usual) > 1
    if one_to_one and renumbered > max(accuracy + 0.1, 0.7) and len(labels) >= 5 * len(usual):
        raise InputError(
            f"clean accuracy is {accuracy:.1%}, but would be {renumbered:.1%} with the classes in "
            f"another order; {_CLASS_ORDER if sample.names else 'renumber the labels'}"
        )
    above_chance = (accuracy - chance) / (1 - chance)
    noise = 2 * (chance / (1 - chance) / len(labels)) ** 0.5  # two standard errors of a guesser's
    problem = f"clean accuracy is {accuracy:.1%}, near the {chance:.1%} of guessing"
    remedy = "check --input-range, the class order (--classes), and that the model takes RGB"
    if above_chance < np.clip(noise, 0.1, 0.25):
        raise InputError(f"{problem}, so a robustness figure would mean nothing; {remedy}")
    return [f"{problem}; {remedy}"] if above_chance < 0.4 else []


def check_square(result: Result) -> list[str]:
    *earlier, (name, last) = result.after.items()
    gain = earlier[-1][1] - last if earlier and name == "square" else 0
    if gain < max(0.01, 1.5 / len(result.robust)):
        return []
    return [
        f"at eps {result.eps:.4g}, Square broke {gain:.1%} of the images that gradient attacks "
        "left; the gradients mislead, so the true figure may be lower"
    ]
