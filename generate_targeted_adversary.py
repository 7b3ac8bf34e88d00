"""Change a photo, invisibly, so that a model takes it for the class that you choose.

python generate_targeted_adversary.py -i pig.jpg -o adversarial.png -t "lakeland terrier"
"""

from argparse import Namespace
from pathlib import Path

from pyimagesearch.adversary import Settings, clip_eps, generate_targeted_adversaries, print_step
from pyimagesearch.cli import Arguments, command, flags, info, photos
from pyimagesearch.cli.folders import PhotoList, plan_outputs
from pyimagesearch.images import preprocess_image, read_mask
from pyimagesearch.photo import Adversary, attack_photos
from pyimagesearch.photo.views import canvas_for

# The tutorial has these in its script. `attack_photos` runs the attack, which is in adversary.py.
__all__ = ["clip_eps", "generate_targeted_adversaries", "main", "preprocess_image"]


def parse(arguments: Arguments) -> Namespace:
    parser = flags.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("-i", "--input", type=Path, nargs="+", required=True, help="photos, or folders of them")
    add("-o", "--output", required=True, help="a .png or .jpg file; for several photos, a folder")
    add("-c", "--class-idx", metavar="CLASS", help="the photo's class (the model's answer)")
    add("-t", "--target-class-idx", metavar="CLASS", help="the class to reach: index or name")
    add("--untargeted", action="store_true", help="any wrong class will do")
    add("--eps", type=flags.fraction, help="the largest change, as a share of the range (2/255)")
    add("--steps", type=flags.whole_number(0), default=500, help="give up after this many (500)")
    add("--confidence", type=float, metavar="P", help="stop once the model is this sure (0.99)")
    add("--learning-rate", type=float, metavar="R", help="Adam's first step, in levels (2.2)")
    add("--smallest", action="store_true", help="find the fewest levels, up to any --eps")
    add("--keep-size", action="store_true", help="keep the photo's size, and survive resizing")
    add("--jpeg-quality", type=int, metavar="Q", help="survive JPEG at this quality (95 for .jpg)")
    add("--mask", type=flags.existing, help="a picture that is white where pixels may change")
    add("--figure", type=Path, metavar="FILE", help="draw original, change, result and loss")
    add("--show", action="store_true", help="open that picture")
    add("--json", type=Path, metavar="FILE", help="save the results")
    add("--seed", type=int, help="changes nothing: this attack draws no random numbers")
    flags.add_model(parser, default="resnet50")
    args = parser.parse_args(arguments)
    if args.untargeted == (args.target_class_idx is not None):
        parser.error("give either -t CLASS or --untargeted")
    return args


@command
def main(arguments: Arguments) -> int:
    args = parse(arguments)
    outputs = plan_outputs(args)  # for each input
    settings = Settings(
        eps=args.eps,
        confidence=args.confidence,
        steps=args.steps,
        learning_rate=args.learning_rate,
        smallest=args.smallest,
        keep_size=args.keep_size,
        suffix=next(iter(outputs.values())).suffix.lower(),
        jpeg_quality=args.jpeg_quality,
        mask=read_mask(args.mask) if args.mask else None,
    )

    info("loading image...", args.quiet)
    inputs = PhotoList(outputs, args.json, "input")
    typed = args.class_idx, args.target_class_idx
    model, names, (classIdx, target) = photos.load_model(args, *typed)  # ResNet50, or your own

    info("generating perturbation...", args.quiet)
    brief, drawn = args.quiet or inputs.many, list[Adversary]()
    show = None if brief else print_step
    with inputs:  # saves the JSON, even after Ctrl-C
        # A few photos at a time, each resized for the model.
        for paths, images in inputs.read(canvas_for, model, settings, bar=not args.quiet):
            results = attack_photos(model, images, target, settings, source=classIdx, on_step=show)

            # Each file is already encoded and classified. What is left is to save and report it.
            for path, result in zip(paths, results, strict=True):
                with inputs.going_on(path):  # an error here does not end a folder
                    info(f"creating {'un' * args.untargeted}targeted adversarial example...", brief)
                    inputs.records[path] = photos.as_json(result, outputs[path], names)
                    if result.success:
                        result.save(outputs[path])

                    info("running inference on the adversarial example...", brief)
                    start, label = f"{path}: " * inputs.many, names[result.label]
                    info(f"{start}label: {label} confidence: {result.confidence:.2%}")
                    photos.print_details(result, names, args, start)
                    if args.figure or args.show:
                        drawn = [*drawn, result][: photos.FIGURE_ROWS]

    inputs.print_counts()
    if drawn:
        photos.draw(drawn, names, args.figure, args.show)
    return inputs.status()


if __name__ == "__main__":
    raise SystemExit(main())
