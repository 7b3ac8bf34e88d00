"""Change a photo, invisibly, so that a model takes it for the class that you choose.

python generate_targeted_adversary.py -i pig.jpg -o adversarial.png -t "lakeland terrier"
"""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pyimagesearch.cli.class_names import find_class
from tqdm import tqdm

from pyimagesearch import cli
from pyimagesearch.adversary import Settings
from pyimagesearch.budget import describe
from pyimagesearch.errors import InputError
from pyimagesearch.files import (
    FIGURE_SUFFIXES,
    check_distinct,
    check_output,
    check_output_folder,
    check_unused,
)
from pyimagesearch.images import (
    JPEG_SUFFIXES,
    OUTPUT_SUFFIXES,
    Photo,
    image_files,
    preprocess_image,
    read_mask,
    read_photo,
)
from pyimagesearch.photo import Adversary, folders
from pyimagesearch.photo.views import Canvas, canvas_for

if TYPE_CHECKING:  # TensorFlow takes seconds to import, so it waits until it is needed
    import keras
    import tensorflow as tf

__all__ = ["clip_eps", "generate_targeted_adversaries", "main", "preprocess_image"]

FIGURE_ROWS = 6


def clip_eps(tensor: Any, eps: float) -> "tf.Tensor":
    """Clip every value to [-eps, eps]."""
    import tensorflow as tf

    return tf.clip_by_value(tensor, -eps, eps)


def generate_targeted_adversaries(
    model: "keras.Model",
    baseImage: Any,
    delta: "tf.Variable",
    classIdx: int,
    target: int,
    steps: int = 500,
    *,
    eps: float = 2 / 255,
    confidence: float = 0.99,
) -> "tf.Variable":
    """The tutorial's function: set `delta` so that `baseImage + delta` is taken for `target`.

    `model` is like Keras's ResNet50, and `baseImage` a batch of RGB images in 0-255. The delta
    comes back in whole levels, so the sum survives saving. The loop is `attacks/adam.py`.
    """
    from pyimagesearch.attacks.adam import adam

    from pyimagesearch.zoo import like_resnet50

    levels = Settings(eps=eps, confidence=confidence, steps=steps).levels
    base = np.rint(baseImage).clip(0, 255).astype(np.uint8)
    if base.ndim != 4 or base.shape != delta.shape or min(classIdx, target) < 0:
        raise InputError("baseImage and delta must be (n, height, width, 3), and classes from 0 up")
    canvases = [Canvas(image, image.shape) for image in base]
    found = adam(
        like_resnet50(model),
        canvases,
        *(np.full(len(base), value) for value in (classIdx, target, levels)),
        confidence=confidence,
        steps=steps,
        start=clip_eps(delta, levels).numpy(),
        on_step=print_step,
    )
    painted = [canvas.paint(change) for canvas, change in zip(canvases, found.images, strict=True)]
    delta.assign(clip_eps(np.stack(painted) - np.asarray(baseImage, np.float32), levels))
    return delta


def print_step(step: int, losses: np.ndarray) -> None:
    if step % 20 == 0:
        print(f"step: {step}, loss: {losses.mean()}...", flush=True)


def parse(arguments: cli.Arguments) -> Namespace:
    parser = cli.Parser(__doc__)
    add, on = parser.add, {"action": "store_true"}
    add("-i --input PATH", "photos, or folders of them", type=Path, nargs="+", required=True)
    add("-o --output PATH", "a .png or .jpg file; for several photos, a folder", required=True)
    add("-c --class-idx CLASS", "the photo's class (the model's answer)")
    add("-t --target-class-idx CLASS", "the class to reach: an index or a name")
    add("--untargeted", "any wrong class will do", **on)
    add("--eps E", "the largest change, as a share of the range (2/255)", type=cli.fraction)
    add("--steps N", "give up after this many (500)", type=cli.whole_number(0), default=500)
    add("--confidence P", "stop once the model is this sure (0.99)", type=float)
    add("--smallest", "find the fewest levels that reach the goal, up to any --eps", **on)
    add("--keep-size", "keep the photo's size, and survive five usual resizers", **on)
    add("--jpeg-quality Q", "survive JPEG at this quality (95 for .jpg)", type=int)
    add("--mask FILE", "a picture that is white where pixels may change", type=cli.existing)
    add("--figure FILE", "save original, change and result side by side", type=Path)
    add("--show", "open that picture", **on)
    add("--json FILE", "save the results", type=Path)
    add("--seed N", "changes nothing: this attack draws no random numbers", type=int)
    parser.add_model(photos=True)
    args = parser.parse_args(arguments)
    if args.untargeted == (args.target_class_idx is not None):
        parser.error("give either -t CLASS or --untargeted")
    return args


def plan_outputs(args: Namespace) -> dict[Path, Path]:
    """Each input's output, checked before any slow work."""
    inputs, output = image_files(args.input), Path(args.output)
    many = len(args.input) > 1 or args.input[0].is_dir()
    if many or output.is_dir() or args.output.endswith("/"):
        if output.suffix.lower() in OUTPUT_SUFFIXES and not output.is_dir():
            raise InputError(f"with several photos -o must be a folder, not {output}")
        check_output_folder(output)
        outputs = [output / name for name in batch.output_names(inputs, ".png")]
        check_unused(outputs, "choose another folder for -o")
    else:
        check_output(output, OUTPUT_SUFFIXES)
        outputs = [output]
    for path, suffixes in ((args.figure, FIGURE_SUFFIXES), (args.json, ())):
        waits = path and path.parent == output and not output.exists()  # for a folder yet to make
        check_output(output.with_name(path.name) if waits else path, suffixes)
    read = [*inputs, args.mask, args.model, args.classes]
    check_distinct(read, [*outputs, args.figure, args.json])
    return dict(zip(inputs, outputs, strict=True))


def find_classes(args: Namespace, names: Sequence[str]) -> list[int | None]:
    typed = (args.class_idx, args.target_class_idx)
    return [None if text is None else find_class(text, names) for text in typed]


@cli.command
def main(arguments: cli.Arguments) -> int:
    args = parse(arguments)
    outputs = plan_outputs(args)
    settings = Settings(
        eps=args.eps,
        confidence=args.confidence,
        steps=args.steps,
        smallest=args.smallest,
        keep_size=args.keep_size,
        suffix=next(iter(outputs.values())).suffix.lower(),
        jpeg_quality=args.jpeg_quality,
        mask=read_mask(args.mask) if args.mask else None,
    )
    if early_names := cli.known_names(args):
        find_classes(args, early_names)  # a typing error is refused at once
    many = len(outputs) > 1

    cli.info("loading image...", args.quiet)
    only = None if many else read_photo(*outputs)
    classifier, names = cli.load_photo_model(args)
    source, target = find_classes(args, names)
    from pyimagesearch.photo import attack_photos

    drawn: list[Adversary] = []
    hidden = args.quiet or not many or None  # None: hidden unless on a terminal
    on_step = None if many or args.quiet else print_step

    def read(path: Path) -> Photo:
        photo = only or read_photo(path)
        canvas = canvas_for(photo, classifier.photo_shape, settings)  # checks mask and format
        return photo if args.mask else Photo(canvas.base, photo.profile)  # small, if it may be

    def attack(photos: list[Photo]) -> list[Adversary]:
        return attack_photos(classifier, photos, target, settings, source=source, on_step=on_step)

    cli.info("generating perturbation...", args.quiet)
    kind = "untargeted" if args.untargeted else "targeted"
    results = batch.results(outputs, read, attack)
    with batch.recorded(args.json, "input", outputs) as records:
        bar = tqdm(results, total=len(outputs), unit="photo", disable=hidden, leave=False)
        for path, result in bar:
            bar.clear()
            try:
                if isinstance(result, InputError):
                    raise result
                cli.info(f"creating {kind} adversarial example...", args.quiet or many)
                if result.success:
                    outputs[path].parent.mkdir(exist_ok=True)
                    result.save(outputs[path])
            except InputError as error:
                records[path] = {"success": False, "error": str(error)}
                cli.complain(error if str(path) in str(error) else f"{path}: {error}")
                continue
            saved = str(outputs[path]) if result.success else None
            records[path] = {"output": saved, **result.as_json(names)}
            cli.info("running inference on the adversarial example...", args.quiet or many)
            report(result, path, outputs[path], names, brief=many)
            if saved and (args.figure or args.show):
                drawn = [*drawn, result][:FIGURE_ROWS]

    done = sum(entry["success"] for entry in records.values())
    unread = sum("error" in entry for entry in records.values())
    if many:
        cli.info(f"{done} saved, {len(records) - done - unread} missed, {unread} could not be used")
    if drawn:
        from pyimagesearch.cli.figures import draw_adversaries

        with cli.picture(args.figure, args.show) as path:
            draw_adversaries(path, drawn, names)
    return 2 if unread else 0 if done == len(outputs) else 1


def report(result: Adversary, path: Path, output: Path, names: Sequence[str], brief: bool) -> None:
    """Print what the model makes of the file."""
    settings, before = result.settings, result.before
    lead_in = f"{path}: " if brief else ""
    if result.source != before.label:
        seen = f"{names[before.label]} ({before.label})"
        cli.info(f"{lead_in}note: the model sees {seen}, not class {result.source}")
    elif result.target == before.label:
        cli.info(f"{lead_in}note: the model already takes the photo for the target")

    cli.info(f"{lead_in}label: {names[result.label]} confidence: {result.confidence:.2%}")
    if not brief:
        if len(result.verdicts) > 1:
            for view, (label, confidence) in result.verdicts.items():
                cli.info(f"  {view}: {names[label]} {confidence:.2%}")
        budget = "smallest budget found" if settings.smallest and result.success else "budget"
        when = " before compression" if settings.suffix in JPEG_SUFFIXES else ""
        cli.info(f"{budget}{when}: eps {describe(result.levels / 255)}")
        cli.info(f"largest pixel change in the file: {result.largest_change}/255")

    advice = f"try more --steps, or an --eps above {result.levels}/255"
    advice += ", or a larger mask" if settings.mask is not None else ""
    if not result.success:
        cli.complain(f"{lead_in}the goal was missed, so {output} was not written; {advice}")
    elif not result.confident:
        advice = "this is the least that reaches the class" if settings.smallest else advice
        wanted = settings.confidence_for(result.target)
        cli.info(f"{lead_in}note: saved, but short of {wanted:.2%} confidence; {advice}")


if __name__ == "__main__":
    raise SystemExit(main())
