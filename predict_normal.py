"""Classify photos with ResNet50, or with your own Keras model.

python predict_normal.py --image pig.jpg
"""

from argparse import Namespace
from pathlib import Path

import numpy as np

from pyimagesearch import cli
from pyimagesearch.errors import InputError
from pyimagesearch.files import check_distinct, check_output
from pyimagesearch.images import Photo, fit, image_files, preprocess_image, read_photo
from pyimagesearch.photo import folders

__all__ = ["main", "preprocess_image"]


def parse(arguments: cli.Arguments) -> Namespace:
    parser = cli.Parser(__doc__)
    parser.add("-i --image PATH", "photos, or folders of them", type=Path, nargs="+", required=True)
    parser.add("--top N", "how many classes to list (3)", type=cli.whole_number(1), default=3)
    parser.add("--json FILE", "save the predictions", type=Path)
    parser.add_model(photos=True)
    return parser.parse_args(arguments)


@cli.command
def main(arguments: cli.Arguments) -> int:
    args = parse(arguments)
    paths = image_files(args.image)
    check_output(args.json)
    check_distinct([*paths, args.model, args.classes], [args.json])

    cli.info("loading image...", args.quiet)
    only = read_photo(paths[0]) if len(paths) == 1 else None  # a bad one is refused at once
    classifier, names = cli.load_photo_model(args)

    def read(path: Path) -> Photo:
        return Photo(fit((only or read_photo(path)).pixels, classifier.photo_shape))

    def classify(photos: list[Photo]) -> np.ndarray:
        return classifier.probabilities(np.stack([p.pixels for p in photos]) / np.float32(255))

    cli.info("making predictions...", args.quiet)
    with batch.recorded(args.json, "image", paths) as records:
        for path, scores in batch.results(paths, read, classify):
            if isinstance(scores, InputError):
                cli.complain(scores)
                records[path] = {"error": str(scores)}
                continue
            best = np.argsort(-scores, kind="stable")[: args.top].tolist()
            if len(paths) > 1:
                cli.info(f"{path}:")
            cli.info(f"{names[best[0]]} => {best[0]}")
            for rank, index in enumerate(best, start=1):
                cli.info(f"{rank}. {names[index]}: {scores[index]:.2%}")
            top = [{"index": i, "label": names[i], "confidence": float(scores[i])} for i in best]
            records[path] = {"predictions": top}
    return 2 if any("error" in record for record in records.values()) else 0


if __name__ == "__main__":
    raise SystemExit(main())
