"""Measure how much of a Keras classifier's accuracy survives attack.

python -m pyimagesearch.evaluate --model output/pgd.keras --eps 0.1 --limit 1000
"""

from argparse import Namespace
from pathlib import Path

import numpy as np

from .budget import NORMS, Budget, describe
from .classifier import Classifier
from .classifier.inputs import is_ours, recorded_range
from .cli import Arguments, command, flags, info
from .cli.class_names import names_for, read_class_names
from .datasets import load_data
from .datasets.splits import Split
from .errors import InputError
from .files import FIGURE_SUFFIXES, atomic, check_distinct, check_output, write_json
from .robustness import evaluate
from .robustness.cascade import ATTACKS
from .robustness.report import Report
from .speed.imports import start_tensorflow
from .zoo.files import load_model


def parse(arguments: Arguments) -> Namespace:
    parser = flags.ArgumentParser(description=__doc__)
    add = parser.add_argument
    flags.add_model(parser, photos=False)
    flags.add_data(parser)
    add("--eps", type=flags.fraction, nargs="+", help="one or more, such as 0.1 or 8/255 (0.1)")
    add("--norm", choices=NORMS, default="linf", help="how a change is measured (linf)")
    add("--attacks", nargs="+", choices=ATTACKS, metavar="NAME", help=f"of {', '.join(ATTACKS)}")
    add("--limit", type=flags.whole_number(1), metavar="N", help="use only N test images")
    add("--source-model", type=flags.existing, metavar="FILE", help="make the examples on this")
    add("--source-input-range", type=float, nargs=2, metavar=("LO", "HI"), help="if it differs")
    add("--save-adversarial", type=Path, metavar="FILE.npz", help="the examples for the last eps")
    add("--figure", type=Path, metavar="FILE", help="draw the accuracy curve and some examples")
    add("--json", type=Path, metavar="FILE", help="save the results")
    add("--seed", type=flags.whole_number(0), default=0, help="for random starts and samples (0)")
    args = parser.parse_args(arguments)

    if args.norm == "l2" and not args.eps:
        raise InputError("--norm l2 has no default eps; give one, such as --eps 1.5 for digits")
    args.eps = [Budget(eps, args.norm).eps for eps in args.eps or [0.1]]
    check_output(args.json)
    check_output(args.figure, FIGURE_SUFFIXES)
    check_output(args.save_adversarial, [".npz"])
    inputs = [args.model, args.source_model, args.data, args.classes]
    check_distinct(inputs, [args.json, args.figure, args.save_adversarial])
    return args


@command
def main(arguments: Arguments) -> int:
    args = parse(arguments)
    given_names = read_class_names(args.classes) if args.classes else None

    info(f"loading {args.model}...", args.quiet)
    start_tensorflow()
    classifier, source = Classifier(load_model(args.model), args.input_range), None
    if args.source_model:
        model = load_model(args.source_model)
        source_range = args.source_input_range or recorded_range(model) or args.input_range
        source = Classifier(model, source_range)

    info(f"loading {args.data or 'MNIST'}...", args.quiet)
    data = load_data(
        args.data,
        shape=classifier.image_shape,
        classes=given_names,
        on_white=is_ours(classifier.model),
        rows_as_stored=classifier.takes_rows,
    )
    names = names_for(classifier.classes, given_names) if given_names else data.test.names
    low, high = classifier.input_range
    info(f"{data.test.describe()}, fed to the model as {low:g} to {high:g}", args.quiet)
    info(data.test.describe_classes(names), args.quiet)
    for note in data.notes:
        info(note)

    options = {"norm": args.norm, "attacks": args.attacks, "source": source, "seed": args.seed}
    options |= {"limit": args.limit, "keep_adversarial": args.save_adversarial is not None}
    report = evaluate(classifier, data.test, args.eps, progress=not args.quiet, **options)
    test = data.test.select(report.rows)
    print_report(report, args.source_model)

    if args.json:
        write_json(args.json, report.as_json() | {"notes": data.notes})
    if report.adversarial is not None:
        with atomic(args.save_adversarial) as draft, draft.open("wb") as stream:
            np.savez(stream, images=report.adversarial, labels=test.labels, rows=report.rows)
    if args.figure:
        draw(args.figure, report, classifier, test, names or names_for(classifier.classes, None))
    return 0


def print_report(report: Report, source: Path | None) -> None:
    if report.seen_in_training:
        info(f"left out: {report.seen_in_training} images that the model saw in training")
    info(f"clean accuracy: {report.clean_accuracy:.2%} of {report.images} images")
    for result in report.results:
        made = f", made on {source}" if source else ""
        info(f"eps {describe(result.eps)}, {report.norm}{made}:")
        carried = {} if result.carried_over is None else {"smaller eps": result.carried_over}
        for name, accuracy in (carried | result.after).items():
            print(f"         after {name:<12}{accuracy:>8.2%}")
        interval = "95% interval {:.1%} to {:.1%}".format(*result.interval)
        info(f"robust accuracy: {result.robust_accuracy:.2%} ({interval})")
        if result.proved_accuracy is not None:
            info(f"proved accuracy: {result.proved_accuracy:.2%}")
    for warning in report.warnings:
        print("[WARNING]", warning)


def draw(
    path: Path, report: Report, classifier: Classifier, test: Split, names: tuple[str, ...]
) -> None:
    from .cli.figures import captioned, draw_robustness

    curves = {"under attack": {r.eps: r.robust_accuracy for r in report.results}}
    if report.results[0].proved_accuracy is not None:
        curves["proved"] = {r.eps: r.proved_accuracy or 0 for r in report.results}
    curves = {label: {0.0: report.clean_accuracy} | curve for label, curve in curves.items()}

    samples = {}
    if report.samples:
        clean, labels = test.select(np.array([*report.samples])).arrays()
        found = np.stack([*report.samples.values()])
        for title, images in (("clean", clean), (f"eps {report.results[-1].eps:.3g}", found)):
            samples[title] = captioned(images, classifier.predict(images), labels, names)
    draw_robustness(path, curves, report.norm, samples)


if __name__ == "__main__":
    raise SystemExit(main())
