"""When a robustness figure cannot be trusted. Each check raises, or returns warnings.

After Carlini et al., "On Evaluating Adversarial Robustness" (2019),
https://arxiv.org/abs/1902.06705.
"""

from collections import Counter

import numpy as np

from ..attacks.goals import measure_gradient
from ..classifier import Classifier, check_finite
from ..datasets.splits import Split
from ..errors import InputError
from ..losses import DLR_CLASSES, NO_TARGET, check_classes, cross_entropy
from .cascade import ATTACKS, attack_names
from .guessing import skill
from .pipelines import check_pipeline
from .report import Result

_PROBES = 32  # images for the checks that need no statistics
_ROUNDING = 0.02  # of the largest output: what even half precision stays within
_LOW_KAPPA = 0.4  # below it, a model is probably not fed as it was trained
_BETTER, _GOOD, _IMAGES_A_CLASS = 0.1, 0.7, 5  # what another class order must show to be believed
_CLASS_ORDER = (
    "Keras numbers class folders alphabetically (0, 1, 10, 2); "
    "if the model does not, list its classes in order with --classes"
)


class OnlyGuesses(InputError):
    """The model is no better than guessing."""


def check_repeatable(classifier: Classifier, images: np.ndarray) -> np.ndarray:
    """The model's outputs, which must be finite and the same each time."""
    outputs, again = classifier.outputs(images), classifier.outputs(images)
    check_finite(outputs)
    if not np.allclose(outputs, again, rtol=1e-4, atol=1e-6):
        raise InputError(
            "the model's outputs are random, so no result of an attack could be relied on; "
            "remove what is random at inference, such as Dropout called with training=True"
        )
    return outputs


def check_outputs(classifier: Classifier, images: np.ndarray) -> None:
    """The model must give one answer for an image, and our logits must reproduce it."""
    outputs = check_repeatable(classifier, images)
    alone = classifier.outputs(images[:1])
    if np.abs(alone - outputs[:1]).max() > _ROUNDING * np.abs(outputs).max():
        raise InputError(
            "the model's answer for an image depends on the rest of its batch; "
            "remove any training=True from its BatchNormalization"
        )
    logits, rows = classifier.logits(images), np.arange(len(images))
    shortfall = logits.max(axis=1) - logits[rows, classifier.predict(images)]
    if not (shortfall <= _ROUNDING * np.abs(logits).max()).all():
        raise InputError(
            "the model's answers do not follow its logits, as when several sigmoid outputs all "
            "round to 1; end it with a softmax, one sigmoid, or no activation"
        )


def check_gradients(classifier: Classifier, images: np.ndarray, labels: np.ndarray) -> list[str]:
    # A little noise, since a blank image can sit on a ReLU's kink.
    nearby = (images + np.random.default_rng(0).uniform(-0.01, 0.01, images.shape)).clip(0, 1)
    state = {"x": nearby, "labels": labels, "targets": np.full_like(labels, NO_TARGET)}
    gradient = measure_gradient(classifier, cross_entropy, state)["gradient"]
    flat = gradient.reshape(len(images), -1)
    share = np.mean(~flat.any(axis=1) | np.isinf(flat).any(axis=1))  # NaN comes as zero
    problem = f"the gradient is zero or NaN on {share:.0%} of the images tried"
    if share > 0.5:
        raise InputError(
            f"{problem}, so gradient attacks would overstate the model's robustness; "
            "remove any rounding, integer input or no_grad, or get an upper bound with "
            "--attacks square"
        )
    return [f"{problem}, so the true figure may be lower"] if share else []


def check_model(classifier: Classifier, sample: Split, gradients: bool) -> list[str]:
    images, labels = next(sample.hold_out(_PROBES)[1].chunks())
    check_outputs(classifier, images)
    warnings = check_accuracy(classifier, sample)
    return warnings + check_gradients(classifier, images, labels) if gradients else warnings


def check_accuracy(classifier: Classifier, sample: Split) -> list[str]:
    """Poor clean accuracy mostly means that the model is not being fed as it was trained."""
    logits = np.concatenate([classifier.logits(images) for images, _ in sample.chunks()])
    classes, answers, labels = logits.shape[1], logits.argmax(axis=1), sample.labels
    if sample.names and len(sample.names) != classes:
        remedy = "list all the model's classes in order with --classes"
        if len(sample.names) > classes:
            remedy = "check --data, and move out what the model does not know"
        raise InputError(
            f"the data names {len(sample.names)} classes and the model has {classes}; {remedy}"
        )
    check_classes(classes, labels)
    accuracy = np.mean(answers == labels)

    single, scores = classes == 2 and not logits[:, 0].any(), logits[:, -1]
    if single and np.ptp(scores) < 2 and np.mean((scores > 0.5) == labels) > accuracy + _BETTER:
        raise InputError(
            "the model's one output looks like a probability, but is no sigmoid, so it is read as "
            "a logit; end the model with Rescaling(1, offset=-0.5)"
        )
    check_pipeline(classifier, sample, logits)
    if renumbered := accuracy_in_another_order(answers, labels):
        raise InputError(
            f"clean accuracy is {accuracy:.1%}, but would be {renumbered:.1%} with the classes in "
            f"another order; {_CLASS_ORDER if sample.names else 'renumber the labels'}"
        )
    kappa, guesses = skill(answers, labels, classes)
    largest = np.bincount(labels).max() / len(labels)
    facts = f"clean accuracy is {accuracy:.1%}, and the largest class has {largest:.1%}"
    remedy = "check the labels, how the model is fed, and the order of --classes"
    if guesses:
        raise OnlyGuesses(
            f"the model is no better than guessing ({facts}), "
            f"so a robustness figure would mean nothing; {remedy}"
        )
    if largest == 1:
        return ["the images are all of one class, so always naming it would look robust"]
    if accuracy <= largest:
        return [f"{facts}: always naming that class would score as well"]
    return [f"{facts}, which is not far above guessing; {remedy}"] if kappa < _LOW_KAPPA else []


def accuracy_in_another_order(answers: np.ndarray, labels: np.ndarray) -> float | None:
    """With the classes renumbered, if that would be far better."""
    usual = [Counter(answers[labels == c]).most_common(1)[0] for c in np.unique(labels)]
    renumbered = sum(count for _, count in usual) / len(labels)
    one_to_one = len({answer for answer, _ in usual}) == len(usual) > 1
    better = renumbered > max(np.mean(answers == labels) + _BETTER, _GOOD)
    enough = len(labels) >= _IMAGES_A_CLASS * len(usual)
    return renumbered if one_to_one and better and enough else None


def check_square(result: Result) -> list[str]:
    stages = [name for name in result.after if name in ATTACKS]
    if "square" not in stages[1:]:
        return []
    left, last = result.after[stages[stages.index("square") - 1]], result.after["square"]
    if left - last < max(0.01, 1.5 / len(result.robust)):
        return []
    return [
        f"at eps {result.eps:.4g}, Square broke {1 - last / left:.1%} of the images that gradient "
        "attacks left; the gradients mislead, so the true figure may be lower"
    ]


def check_smallest(found_by: np.ndarray) -> list[str]:
    count = int(np.sum(found_by == "square"))
    if count < max(0.1 * len(found_by), 2):
        return []
    return [
        f"Square, which needs no gradients, found the smallest change for {count} of "
        f"{len(found_by)} images; the gradients mislead, so the true distances may be smaller"
    ]


def check_attacks(names: list[str], classes: int, transfer: bool) -> list[str]:
    if transfer:
        return ["examples made on another model are a weak test; a direct attack does more"]
    warnings = []
    if len(names) < len(attack_names(with_source=False)):
        warnings.append(f"only {', '.join(names)} ran; the full cascade may find a lower figure")
    if "apgd-t" in names and classes < DLR_CLASSES:
        warnings.append(
            f"apgd-t used the plain difference of logits: its DLR loss needs {DLR_CLASSES} "
            f"classes, and the model has {classes}. The figure stands."
        )
    return warnings
