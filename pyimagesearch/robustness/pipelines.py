"""Noticing, from labelled images, that a model is not fed as it was trained."""

import numpy as np

from ..classifier import Classifier
from ..classifier.backbones import objection
from ..classifier.inputs import is_ours
from ..datasets.splits import Split
from ..errors import InputError
from ..images.pipeline import Pipeline, usual_pipelines
from ..zoo.seen import was_trained_with
from .guessing import skill
from .statistics import sign_test

_CHANCE = 0.005  # that luck alone favours another pipeline so much; a dozen are tried
_FEWEST_GAINED = 8  # images, with which that can be shown
_GAIN = 0.02  # of accuracy, below which a difference does not matter
_WORKS = 0.25  # the least kappa: mere guessing beats a model whose classes are in another order
_SMOOTHING = 0.01  # of the labels, so that absurd certainty costs even where it is right
_ABSURD, _LESS_ABSURD = 3.0, 5  # such a loss, and the factor by which another must be lower


def check_pipeline(classifier: Classifier, sample: Split, ours: np.ndarray) -> None:
    """Refuse if a usual pipeline is clearly better, or else if the model's graph wants another.

    Accuracy alone would not do: a 0-1 model that is fed 0-255 is often right, and far too sure.
    `ours` are the logits of the sample, as declared.
    """
    if classifier.insist or is_ours(classifier.model):
        return
    if was_trained_with(classifier.model, classifier.pipeline):
        return  # a robust model may well do better with more contrast than it was trained on
    labels, rows = sample.labels, np.arange(len(sample))
    right, loss = ours.argmax(axis=1) == labels, _loss(ours, labels)
    rivals = {}
    if (~right).sum() >= _FEWEST_GAINED or loss > _ABSURD:
        mistakes = sample.select(rows[~right])
        for pipeline in usual_pipelines(next(sample.hold_out(100)[1].chunks())[0]):
            # Most pipelines mend too few of our mistakes to be worth trying on the rest.
            if loss > _ABSURD or _right(classifier, pipeline, mistakes).sum() >= _FEWEST_GAINED:
                theirs = _logits(classifier, pipeline, sample)
                also, less = theirs.argmax(axis=1) == labels, _loss(theirs, labels)
                is_saner = (
                    loss > max(_ABSURD, _LESS_ABSURD * less) and also.sum() >= right.sum() - 1
                )
                kappa, _ = skill(theirs.argmax(axis=1), labels, theirs.shape[1])
                if kappa > _WORKS and (_is_clearly_better(also, right) or is_saner):
                    rivals[pipeline] = less, also.mean()
    if rivals:
        best = min(rivals, key=lambda pipeline: rivals[pipeline][0])
        sure = " and is absurdly sure of itself" * bool(rivals[best][1] < right.mean() + _GAIN)
        raise InputError(
            f"with {classifier.pipeline.flags()} the model gets {right.mean():.1%} of "
            f"{len(sample)} images right{sure}, and with {best.flags()} {rivals[best][1]:.1%}; "
            "use those flags or, if it is really fed as you said, add --insist"
        )
    found = objection(classifier)
    if found and not _is_clearly_better(right, _right(classifier, found[1], sample)):
        classifier.check_declaration()


def _logits(classifier: Classifier, pipeline: Pipeline, sample: Split) -> np.ndarray:
    """Other pipelines are applied outside the graph, so that they share one trace."""
    bare = classifier.fed(Pipeline())
    return np.concatenate([bare.logits(pipeline(x)) for x, _ in sample.chunks()])


def _right(classifier: Classifier, pipeline: Pipeline, sample: Split) -> np.ndarray:
    return _logits(classifier, pipeline, sample).argmax(axis=1) == sample.labels


def _loss(logits: np.ndarray, labels: np.ndarray) -> float:
    surprise = np.logaddexp.reduce(logits, axis=1, keepdims=True) - logits
    own = surprise[np.arange(len(labels)), labels]
    return float(np.nan_to_num(own.mean() + _SMOOTHING * surprise.mean(), nan=np.inf))


def _is_clearly_better(one: np.ndarray, other: np.ndarray) -> bool:
    """McNemar's exact test, on the images that only one of the two gets right."""
    won, lost = int(np.sum(one & ~other)), int(np.sum(other & ~one))
    return sign_test(won, lost) < _CHANCE and won - lost >= _GAIN * len(one)
