"""Classify photos with ResNet50, or with your own model.

python predict_normal.py --image pig.jpg
"""

from argparse import Namespace
from pathlib import Path

import numpy as np

from pyimagesearch.classifier import Classifier
from pyimagesearch.cli import Arguments, command, flags, info, photos
from pyimagesearch.cli.folders import PhotoList
from pyimagesearch.files import check_distinct, check_output
from pyimagesearch.images import Photo, fit, image_files, preprocess_image

__all__ = ["main", "preprocess_image"]


def parse(arguments: Arguments) -> Namespace:
    parser = flags.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("-i", "--image", type=Path, nargs="+", required=True, help="photos, or folders of them")
    add("--top", type=flags.whole_number(1), default=3, help="how many classes to list (3)")
    add("--json", type=Path, metavar="FILE", help="save the predictions")
    flags.add_model(parser, several=True)
    return parser.parse_args(arguments)


def predict(model: Classifier, photo: Photo, count: int) -> list[dict]:
    """The likeliest classes, each with its index, label and confidence."""
    image = fit(photo.pixels, model.photo_shape, crop=model.crop)
    (scores,) = model.probabilities(image[None] / np.float32(255))
    names, best = photos.names_of(model), np.argsort(-scores, kind="stable")[:count].tolist()
    return [photos.describe_class(index, scores[index], names) for index in best]


def print_top(top: list[dict]) -> None:
    info(f"{top[0]['label']} => {top[0]['index']}")
    for rank, entry in enumerate(top, start=1):
        info(f"{rank}. {entry['label']}: {entry['confidence']:.2%}")


@command
def main(arguments: Arguments) -> int:
    args = parse(arguments)
    paths = image_files(args.image)
    check_output(args.json)
    check_distinct([*paths, *flags.model_files(args)], [args.json])

    info("loading image...", args.quiet)
    inputs = PhotoList(paths, args.json, "image")
    models = photos.load_models(args)  # ResNet50, or your own

    info("making predictions...", args.quiet)
    with inputs:  # saves the JSON, even after Ctrl-C
        for path, photo in inputs:
            with inputs.going_on(path):  # an error here does not end a folder
                tops = {name: predict(model, photo, args.top) for name, model in models.items()}
                inputs.records[path] = {"predictions": next(iter(tops.values())), "models": tops}
                info(f"{path}:", quiet=not inputs.many)
                for name, top in tops.items():
                    info(f"{name}:", quiet=len(models) == 1)
                    print_top(top)
    return inputs.status()


if __name__ == "__main__":
    raise SystemExit(main())
