"""Classify photos with ResNet50, or with your own model.

python predict_normal.py --image pig.jpg
"""

from argparse import Namespace
from pathlib import Path

import numpy as np

from pyimagesearch.cli import Arguments, command, flags, info, photos
from pyimagesearch.cli.folders import PhotoList
from pyimagesearch.files import check_distinct, check_output
from pyimagesearch.images import fit, image_files, preprocess_image

__all__ = ["main", "preprocess_image"]


def parse(arguments: Arguments) -> Namespace:
    parser = flags.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("-i", "--image", type=Path, nargs="+", required=True, help="photos, or folders of them")
    add("--top", type=flags.whole_number(1), default=3, help="how many classes to list (3)")
    add("--json", type=Path, metavar="FILE", help="save the predictions")
    flags.add_model(parser, default="resnet50")
    return parser.parse_args(arguments)


@command
def main(arguments: Arguments) -> int:
    args = parse(arguments)
    paths = image_files(args.image)
    check_output(args.json)
    check_distinct([*paths, *flags.model_files(args)], [args.json])

    info("loading image...", args.quiet)
    inputs = PhotoList(paths, args.json, "image")
    model, names, _ = photos.load_model(args)  # ResNet50, or your own
    shape = model.photo_shape

    info("making predictions...", args.quiet)
    with inputs:  # saves the JSON, even after Ctrl-C
        for group, images in inputs.read(lambda photo: fit(photo.pixels, shape, crop=model.crop)):
            predictions = model.probabilities(np.stack(images) / np.float32(255))

            for path, scores in zip(group, predictions, strict=True):
                with inputs.going_on(path):  # an error here does not end a folder
                    best = np.argsort(-scores, kind="stable")[: args.top].tolist()
                    top = [photos.describe_class(index, scores[index], names) for index in best]
                    inputs.records[path] = {"predictions": top}
                    info(f"{path}:", quiet=not inputs.many)
                    info(f"{names[best[0]]} => {best[0]}")
                    for rank, index in enumerate(best, start=1):
                        info(f"{rank}. {names[index]}: {scores[index]:.2%}")
    return inputs.status()


if __name__ == "__main__":
    raise SystemExit(main())
