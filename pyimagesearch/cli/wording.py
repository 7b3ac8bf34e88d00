"""Results in words, for the terminal and for the page alike."""

from collections.abc import Iterator
from decimal import ROUND_CEILING, Context

import numpy as np

from ..budget import describe
from ..images import JPEG_SUFFIXES
from ..photo import Adversary
from ..robustness.baseline import Comparison
from ..robustness.report import ClassResult, Report, Result
from . import info

_CLASSES_PRINTED = 5
_CURVE = (0.9, 0.75, 0.5, 0.25, 0.1)  # the accuracies whose eps are printed
_LARGEST_GLYPH = 48  # pixels a side. Digits are measured as shares of the range, photos in levels.


def largest_change(result: Adversary) -> str:
    """In a JPEG file, compression alone may have moved a pixel by far more than the budget."""
    return f"{result.largest_change}/255" + ", compression included" * (
        result.suffix in JPEG_SUFFIXES
    )


def in_levels(report: Report) -> bool:
    """Whether changes are best written as n/255. An L2 length never is."""
    height, width, channels = report.run["data"]["shape"]
    return report.norm == "linf" and (channels == 3 or max(height, width) > _LARGEST_GLYPH)


def amount(report: Report, distance: float | None) -> str:
    if distance is None or distance == np.inf:
        return "unbroken"
    return f"{distance * 255:.3g}/255" if distance and in_levels(report) else f"{distance:.3g}"


def interval(result: Result) -> str:
    return "95% interval {:.1%} to {:.1%}".format(*result.interval)


def becomes(report: Report, result: ClassResult) -> str:
    if result.becomes is None:
        return ""
    return f"{report.name_of(result.becomes)} ({result.becomes_images})"


def class_table(report: Report) -> list[list[str]]:
    """A header, then the classes, the weakest first."""
    eps = amount(report, report.results[-1].eps) if report.results else None
    header = ["class", "images", "clean", eps and f"at {eps}", report.smallest and "median change"]
    rows = [
        [
            result.name,
            str(result.images),
            f"{result.clean_accuracy:.1%}",
            eps and f"{result.robust_accuracy:.1%}",
            report.smallest and amount(report, result.median_distance),
        ]
        for result in report.per_class
    ]
    ends = ["most often becomes", *(becomes(report, result) for result in report.per_class)]
    return [
        [*(cell for cell in row if cell), end]
        for row, end in zip([header, *rows], ends, strict=True)
    ]


def curve_points(report: Report) -> Iterator[tuple[float, float]]:
    """A few (eps, accuracy): the least eps at which the accuracy is down to each of `_CURVE`."""
    falling = np.sort(np.asarray(report.distances))[::-1]
    marks = {float(falling[int(share * len(falling))]) for share in _CURVE} - {0, np.inf}
    unit = 255 if in_levels(report) else 1
    upwards = Context(prec=3, rounding=ROUND_CEILING)  # so that the printed eps gives that accuracy
    shown = sorted({float(upwards.create_decimal(unit * eps)) / unit for eps in marks})
    return ((eps, report.accuracy_at(eps)) for eps in shown)


def comparison(report: Report, change: Comparison) -> str:
    title = change.figure.replace("_", " ").replace("distance", "change")
    title += "" if change.eps is None else f" at eps {amount(report, change.eps)}"
    before, after = (
        amount(report, value) if change.figure == "median_distance" else f"{value:.2%}"
        for value in (change.before, change.after)
    )
    verdict = change.verdict + ", beyond noise" * (change.verdict != "within noise")
    chance = "p < 0.001" if change.p_value < 0.001 else f"p = {change.p_value:.3f}"
    counts = f"{change.better} images better, {change.worse} worse; {chance}"
    return f"{title} went from {before} to {after}: {verdict} ({counts})"


def print_report(report: Report, source: str | None) -> None:
    if report.seen_in_training:
        info(f"left out: {report.seen_in_training} images that the model saw in training")
    noun = "image" if report.images == 1 else "images"
    info(f"clean accuracy: {report.clean_accuracy:.2%} of {report.images} {noun}")
    for result in report.results:
        _print_result(report, result, source)
    if report.smallest:
        _print_distances(report)

    info("weakest classes:")
    rows = class_table(report)[: _CLASSES_PRINTED + 1]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *figures, end in rows:
        cells = map(str.rjust, figures, widths[1:-1], strict=True)
        print(" " * 8, "  ".join([name.ljust(widths[0]), *cells, end]).rstrip())

    for change in report.comparisons:
        info(f"against the baseline, {comparison(report, change)}")
    for warning in report.warnings:
        print("[WARNING]", warning)


def _print_result(report: Report, result: Result, source: str | None) -> None:
    made = f", made on {source}" if source else ""
    info(f"eps {describe(result.eps, report.norm)}, {report.norm}{made}:")
    carried = {} if result.carried_over is None else {"smaller eps": result.carried_over}
    for name, accuracy in (carried | result.after).items():
        print(f"         after {name:<12}{accuracy:>8.2%}")
    info(f"robust accuracy: {result.robust_accuracy:.2%} ({interval(result)})")
    if result.proved_accuracy is not None:
        info(f"proved accuracy: {result.proved_accuracy:.2%}")
    if result.attack_success is not None:
        info(f"attack success: {result.attack_success:.2%} of the images that were right")


def _print_distances(report: Report) -> None:
    distances = np.asarray(report.distances)
    info(f"smallest breaking changes, {report.norm}:")
    for eps, accuracy in curve_points(report):
        print(f"         at eps {amount(report, eps):<11}{accuracy:>8.2%}")
    info(f"median change: {amount(report, report.median_distance)}")
    if len(right := distances[distances > 0]):
        info(f"median among the images that were right: {amount(report, report.median_when_right)}")
        info(f"attack success: {np.mean(right < np.inf):.2%} of the images that were right")
    if report.proved_distances is not None:
        info(f"proved median: at least {amount(report, np.median(report.proved_distances))}")
