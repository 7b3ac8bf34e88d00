"""Change a photo, invisibly, so that a model takes it for the class that you choose.

python generate_targeted_adversary.py -i pig.jpg -o adversarial.png -t "lakeland terrier"
"""

from argparse import Namespace
from contextlib import closing
from pathlib import Path

from pyimagesearch.adversary import Settings, clip_eps, generate_targeted_adversaries, print_step
from pyimagesearch.cli import Arguments, command, flags, info, photos
from pyimagesearch.cli.attack_log import AttackLog
from pyimagesearch.cli.folders import PhotoList, plan_outputs
from pyimagesearch.cli.resuming import keep_earlier_results
from pyimagesearch.images import OUTPUT_SUFFIXES, preprocess_image, read_mask
from pyimagesearch.photo import attack_each, checked_models
from pyimagesearch.photo.views import canvas_for

# The tutorial has these in its script. `attack_each` runs the attack, which is in adversary.py.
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
    add("--steps", type=flags.whole_number(0), help="give up after this many (500)")
    add("--confidence", type=float, metavar="P", help="stop once the model is this sure (0.99)")
    add("--learning-rate", type=float, metavar="R", help="Adam's first step, in 255ths (2.2)")
    add("--smallest", action="store_true", help="find the least eps, up to any --eps")
    add("--keep-size", action="store_true", help="keep the photo's size, and survive resizing")
    add("--sturdy", action="store_true", help="survive crops, scaling and JPEG (with eps 8/255)")
    add("--transfer", action="store_true", help="aim at other models too (with eps 16/255)")
    add("--jpeg-quality", type=int, metavar="Q", help="survive JPEG at this quality (95 for .jpg)")
    add("--mask", type=flags.existing, help="a picture that is white where pixels may change")
    add("--format", choices=[x[1:] for x in OUTPUT_SUFFIXES], help="of a folder's files (png)")
    add("--resume", action="store_true", help="keep the results that are there, and make the rest")
    add("--figure", type=Path, metavar="FILE", help="draw original, change, result and loss")
    add("--show", action="store_true", help="open that picture")
    add("--json", type=Path, metavar="FILE", help="save the results")
    add("--seed", type=flags.whole_number(0), default=0, help="for --sturdy and --transfer (0)")
    flags.add_model(parser, several=True)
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
        sturdy=args.sturdy,
        transfer=args.transfer,
        suffix=next(iter(outputs.values())).suffix.lower(),
        jpeg_quality=args.jpeg_quality,
        mask=read_mask(args.mask) if args.mask else None,
        seed=args.seed,
    )

    info("loading image...", args.quiet)
    inputs = PhotoList(outputs, args.json, "input")
    typed = args.class_idx, args.target_class_idx
    models = checked_models(photos.load_models(args, *typed))  # ResNet50, or your own
    names = photos.names_of(*models.values())
    classes = photos.find_classes(names, *typed)  # the one to leave, and the one to reach

    log = AttackLog(args, inputs, outputs, names)
    brief = args.quiet or inputs.many

    with inputs:  # saves the JSON, even after Ctrl-C
        if args.resume:
            keep_earlier_results(log, models, classes, settings)

        info("generating perturbation...", args.quiet)
        canvases = inputs.read(canvas_for, [*models.values()], settings)  # resized, when needed
        jobs = ((canvas, *classes) for canvas in canvases)
        with closing(attack_each(models, jobs, settings, None if brief else print_step)) as results:
            # Each file is already encoded and classified. What is left is to save and report it.
            for path, result in inputs.paired(results, bar=not args.quiet):
                with inputs.going_on(path):  # an error here does not end a folder
                    info(f"creating {'un' * args.untargeted}targeted adversarial example...", brief)
                    log.record(path, result)
                    if result.success:
                        result.save(outputs[path])
                    info("running inference on the adversarial example...", brief)
                    log.print(path, result)
    return log.finish()


if __name__ == "__main__":
    raise SystemExit(main())
