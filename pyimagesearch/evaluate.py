"""Measure how much of a classifier's accuracy survives attack.

python -m pyimagesearch.evaluate --model output/pgd.keras --eps 0.1 --limit 1000
python -m pyimagesearch.evaluate --model output/pgd.keras --smallest --limit 1000 --report r.html
"""

from argparse import Namespace
from pathlib import Path

import numpy as np

from .budget import NORMS
from .classifier import Classifier
from .cli import Arguments, command, complain, flags, info, models
from .cli.class_names import names_for
from .cli.spreadsheet import write_csv
from .cli.wording import amount, print_report
from .datasets.splits import Split
from .errors import InputError
from .files import FIGURE_SUFFIXES, atomic, check_distinct, check_output, write_json
from .robustness import check_request, evaluate
from .robustness.baseline import check_settings, read_baseline
from .robustness.cascade import ATTACKS
from .robustness.data import as_model_sees, data_for
from .robustness.provenance import describe_file
from .robustness.report import Report
from .speed.processor import prefer_onednn
from .zoo import load_source
from .zoo.loaders import named_file


def parse(arguments: Arguments) -> Namespace:
    parser = flags.ArgumentParser(description=__doc__)
    add = parser.add_argument
    flags.add_model(parser)
    flags.add_data(parser)
    add("--eps", type=flags.fraction, nargs="+", help="one or more, such as 0.1 or 8/255 (0.1)")
    add("--smallest", action="store_true", help="find each image's smallest breaking change")
    add("--norm", choices=NORMS, default="linf", help="how a change is measured (linf)")
    add("--attacks", nargs="+", choices=ATTACKS, metavar="NAME", help=f"of {', '.join(ATTACKS)}")
    add("--limit", type=flags.whole_number(1), metavar="N", help="use only N test images")
    add("--source-model", type=flags.model, metavar="MODEL", help="make the examples on this")
    add("--source-input-range", type=float, nargs=2, metavar=("LO", "HI"), help="if it differs")
    add("--baseline", type=flags.existing, metavar="FILE.json", help="compare with an earlier run")
    add("--fail-under", type=flags.share, metavar="P", help="exit 1 below this, such as 90%%")
    add("--report", type=Path, metavar="FILE.html", help="write one page to send round")
    add("--csv", type=Path, metavar="FILE", help="save a row for each image")
    add("--json", type=Path, metavar="FILE", help="save the results")
    add("--figure", type=Path, metavar="FILE", help="draw the accuracy and the weakest images")
    add("--save-adversarial", type=Path, metavar="FILE.npz", help="smallest, or for the last eps")
    add("--seed", type=flags.whole_number(0), default=0, help="for random starts and samples (0)")
    args = parser.parse_args(arguments)

    transfer = args.source_model is not None
    args.eps = check_request(args.eps, args.norm, args.smallest, args.attacks, transfer)
    if args.fail_under is not None and not args.eps:
        raise InputError("--fail-under needs an eps to judge by; add --eps")
    outputs = [args.json, args.csv, args.report, args.figure, args.save_adversarial]
    suffixes = [(), (), (".html", ".htm"), FIGURE_SUFFIXES, (".npz",)]
    for path, fitting in zip(outputs, suffixes, strict=True):
        check_output(path, fitting)
    source = args.source_model and named_file(args.source_model)
    check_distinct([*flags.model_files(args), source, args.data, args.baseline], outputs)
    if args.baseline:
        args.baseline = read_baseline(args.baseline)
        check_settings(args.baseline, args.norm, args.eps, args.smallest)
    return args


@command
def main(arguments: Arguments) -> int:
    args = parse(arguments)
    if args.model.endswith(".keras") and not args.source_model:  # others may take single images
        prefer_onednn()
    classifier = models.load(args, models.known_names(args))
    source = None
    if args.source_model:
        source = load_source(args.source_model, args.source_input_range, classifier)
    test, notes = load_test_images(args, classifier)

    options = ("norm", "smallest", "attacks", "baseline", "limit", "seed")
    report = evaluate(
        classifier,
        test,
        args.eps,
        source=source,
        keep_adversarial=args.save_adversarial is not None,
        progress=not args.quiet,
        **{name: getattr(args, name) for name in options},
    )
    print_report(report, args.source_model)
    save(report, notes, args)
    return 0 if args.fail_under is None else judge(report, args.fail_under)


def load_test_images(args: Namespace, classifier: Classifier) -> tuple[Split, tuple[str, ...]]:
    """Says how they were understood. With them come the notes on what was left out."""
    info(f"loading {args.data or 'MNIST'}...", args.quiet)
    data = data_for(classifier, args.data)
    test = as_model_sees(classifier, data.test)
    if not args.data and None not in (shape := classifier.image_shape) and shape != test.shape:
        raise InputError(f"the model takes {shape}, unlike MNIST; give its test images with --data")
    names = names_for(classifier.classes, classifier.names) if classifier.names else test.names
    is_cropped = test.uncropped or test.shape != data.test.shape
    cropped = f", {models.resizing(classifier)}" if is_cropped else ""
    info(f"{test.describe()}{cropped}, fed to the model {models.feeding(classifier)}", args.quiet)
    info(test.describe_classes(names), args.quiet)
    for note in data.notes:
        info(note)
    return test, data.notes


def save(report: Report, notes: tuple[str, ...], args: Namespace) -> None:
    report.run["data"]["name"] = str(args.data or "MNIST")
    for key, model in (("model", args.model), ("source_model", args.source_model)):
        if model and (args.json or args.report):
            report.run[key] |= {"name": model} | describe_file(named_file(model))

    if args.json:
        write_json(args.json, {"notes": notes} | report.as_json())
    if args.csv:
        write_csv(args.csv, report)
    if report.adversarial is not None:
        labels = [image.label for image in report.per_image]
        with atomic(args.save_adversarial) as draft, draft.open("wb") as stream:
            np.savez(stream, images=report.adversarial, labels=labels, rows=report.rows)
    if args.report:  # these two load Matplotlib
        from .cli.page import write_page

        write_page(args.report, report, notes)
    if args.figure:
        from .cli.figures import draw_robustness

        draw_robustness(args.figure, report)


def judge(report: Report, needed: float) -> int:
    """The exit status for `--fail-under`, which every eps must meet."""
    worst = min(report.results, key=lambda result: (result.robust_accuracy, -result.eps))
    facts = f"robust accuracy at eps {amount(report, worst.eps)} is {worst.robust_accuracy:.2%}"
    if worst.robust_accuracy < needed - 1e-9:
        complain(f"{facts}, below the {needed:.2%} of --fail-under")
        return 1
    info(f"{facts}, which meets the {needed:.2%} of --fail-under")
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
