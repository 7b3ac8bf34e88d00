"""Measure how much of a classifier's accuracy survives attack.

python -m pyimagesearch.evaluate --model output/pgd.keras --eps 0.1 --limit 1000
"""

from argparse import Namespace
from pathlib import Path

import numpy as np

from .budget import NORMS, Budget, describe
from .classifier import Classifier
from .cli import Arguments, command, flags, info, models
from .cli.class_names import names_for
from .datasets.splits import Split
from .errors import InputError
from .files import FIGURE_SUFFIXES, atomic, check_distinct, check_output, write_json
from .robustness import evaluate
from .robustness.cascade import ATTACKS
from .robustness.data import as_model_sees, data_for
from .robustness.report import Report
from .zoo import load_source
from .zoo.loaders import named_file


def parse(arguments: Arguments) -> Namespace:
    parser = flags.ArgumentParser(description=__doc__)
    add = parser.add_argument
    flags.add_model(parser)
    flags.add_data(parser)
    add("--eps", type=flags.fraction, nargs="+", help="one or more, such as 0.1 or 8/255 (0.1)")
    add("--norm", choices=NORMS, default="linf", help="how a change is measured (linf)")
    add("--attacks", nargs="+", choices=ATTACKS, metavar="NAME", help=f"of {', '.join(ATTACKS)}")
    add("--limit", type=flags.whole_number(1), metavar="N", help="use only N test images")
    add("--source-model", type=flags.model, metavar="MODEL", help="make the examples on this")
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
    inputs = [
        *flags.model_files(args),
        args.source_model and named_file(args.source_model),
        args.data,
    ]
    check_distinct(inputs, [args.json, args.figure, args.save_adversarial])
    return args


@command
def main(arguments: Arguments) -> int:
    args = parse(arguments)
    classifier = models.load(args, models.known_names(args))
    source = None
    if args.source_model:
        source = load_source(args.source_model, args.source_input_range, classifier)

    info(f"loading {args.data or 'MNIST'}...", args.quiet)
    data = data_for(classifier, args.data)
    whole = as_model_sees(classifier, data.test)
    names = names_for(classifier.classes, classifier.names) if classifier.names else whole.names
    is_cropped = whole.uncropped or whole.shape != data.test.shape
    cropped = f", {models.resizing(classifier)}" if is_cropped else ""
    info(f"{whole.describe()}{cropped}, fed to the model {models.feeding(classifier)}", args.quiet)
    info(whole.describe_classes(names), args.quiet)
    for note in data.notes:
        info(note)

    options = {"norm": args.norm, "attacks": args.attacks, "source": source, "seed": args.seed}
    options |= {"limit": args.limit, "keep_adversarial": args.save_adversarial is not None}
    report = evaluate(classifier, whole, args.eps, progress=not args.quiet, **options)
    test = whole.select(report.rows)
    print_report(report, args.source_model)

    if args.json:
        write_json(args.json, report.as_json() | {"notes": data.notes})
    if report.adversarial is not None:
        with atomic(args.save_adversarial) as draft, draft.open("wb") as stream:
            np.savez(stream, images=report.adversarial, labels=test.labels, rows=report.rows)
    if args.figure:
        draw(args.figure, report, classifier, test, names_for(classifier.classes, names))
    return 0


def print_report(report: Report, source: str | None) -> None:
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
