"""Loading the model that the flags name, and saying how it is fed."""

from argparse import Namespace

from ..classifier import Classifier
from ..datasets.class_lists import read_class_names
from ..speed.imports import start_tensorflow
from ..utils import imagenet_names
from ..zoo import load_classifier
from ..zoo.hub import is_imagenet
from . import flags, info

_TITLES = {"resnet50": "ResNet50", "keras": "ResNet50", "resnet18": "ResNet18"}


def known_names(args: Namespace) -> tuple[str, ...]:
    """The names of the classes, as far as they are known without loading the model."""
    if args.classes:
        return read_class_names(args.classes)
    return imagenet_names() if is_imagenet(args.model) else ()


def load(args: Namespace, names: tuple[str, ...]) -> Classifier:
    options, title = flags.pipeline(args), _TITLES.get(args.model)
    info(f"loading {f'pre-trained {title} model' if title else args.model}...", args.quiet)
    start_tensorflow()
    return load_classifier(args.model, names=names or None, **options)


def feeding(classifier: Classifier) -> str:
    """In words, what the model gets."""
    pipeline = classifier.pipeline
    if classifier.model.name in _TITLES and classifier.insist:  # ours, which converts them inside
        return "as its weights expect"
    if pipeline.preprocess or pipeline.mean or pipeline.bgr:
        return f"with {pipeline.flags()}"
    return "as {:g} to {:g}".format(*pipeline.input_range)


def resizing(classifier: Classifier) -> str:
    return f"cropped to their central {classifier.crop:.1%}" if classifier.crop else "stretched"
