"""The pictures that the commands save."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, MaxNLocator, PercentFormatter

from ..defenses.checkpoints import History
from ..files import PathLike, atomic
from ..images import fit
from ..photo import Adversary
from ..robustness.report import Report
from .wording import amount, in_levels, largest_change

Captioned = tuple[np.ndarray, str, bool]  # image, caption, whether the model is right
_SHOWN = 0.98  # of the broken images, so that a few far ones do not squeeze the curve


@contextmanager
def _canvas(width: float, height: float, kind: str, picture: io.BytesIO) -> Iterator[Figure]:
    # Class names stay text even with a "$" in them, and a missing glyph is not worth a warning.
    with (
        matplotlib.rc_context({"text.parse_math": False, "text.usetex": False}),
        warnings.catch_warnings(action="ignore"),
    ):
        figure = Figure((width, height), dpi=100, layout="constrained")
        yield figure
        figure.savefig(picture, format=kind, bbox_inches="tight")


@contextmanager
def _figure(path: PathLike, width: float, height: float) -> Iterator[Figure]:
    picture = io.BytesIO()  # Matplotlib's writers do not all survive a full disk
    with _canvas(width, height, Path(path).suffix[1:].lower(), picture) as figure:
        yield figure
    with atomic(path) as draft:
        draft.write_bytes(picture.getvalue())


def _show(axes: Axes, pixels: np.ndarray, caption: str) -> None:
    axes.imshow(pixels, cmap="gray", vmin=0, vmax=255)
    axes.set_title(caption, fontsize=11)
    axes.set(xticks=[], yticks=[])


def draw_adversaries(path: PathLike, results: Sequence[Adversary], names: Sequence[str]) -> None:
    """A row for each photo: the original, the amplified change, the result, and the loss."""
    with _figure(path, 13.5, 3.8 * len(results)) as figure:
        for row, result in zip(
            figure.subplots(len(results), 4, squeeze=False), results, strict=True
        ):
            height, width, channels = result.image.shape
            shrink = min(1, 640 / max(height, width))
            shape = (max(round(height * shrink), 1), max(round(width * shrink), 1), channels)
            before, after = (fit(x, shape, "OpenCV area") for x in (result.original, result.image))
            gain = max(127 // max(result.largest_change, 1), 1)
            change = (128 + gain * (after.astype(int) - before)).clip(0, 255).astype(np.uint8)
            was = result.before
            _show(row[0], before, f"original\n{names[was.label]:.32}: {was.confidence:.2%}")
            _show(row[1], change, f"change, times {gain}\nat most {largest_change(result)}")
            title = "adversary" if result.success else "missed: the best try"
            title += f", to {Path(next(iter(result.models))).name:.20}" * (len(result.models) > 1)
            _show(row[2], after, f"{title}\n{names[result.label]:.32}: {result.confidence:.2%}")
            row[3].plot(result.losses, ".-")
            row[3].set(title="loss", xlabel="step", box_aspect=1)
            row[3].xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
            row[3].set_visible(bool(result.losses))  # a file that was kept may have none


def captioned(
    images: np.ndarray, answers: np.ndarray, labels: np.ndarray, names: Sequence[str]
) -> list[Captioned]:
    return [
        (x, names[a] if a >= 0 else "NaN", a == label)
        for x, a, label in zip(images, answers, labels, strict=False)
    ]


def draw_grid(path: PathLike, rows: Mapping[str, Sequence[Captioned]]) -> None:
    """Rows of small images, captioned in green where the model is right and in red where not."""
    with _figure(path, 11, 1.1 * len(rows)) as figure:
        _fill_grid(figure, rows)


def _fill_grid(figure: Figure, rows: Mapping[str, Sequence[Captioned]]) -> None:
    """All on one pair of axes, since laying out a hundred takes seconds. A column is 1 wide."""
    axes, captions = figure.subplots(), [cell[1] for cells in rows.values() for cell in cells]
    size = 10 if all(len(caption) <= 10 for caption in captions) else 8
    pitch = 1.1 + 0.15 * max(caption.count("\n") for caption in captions)
    for row, (title, cells) in enumerate(rows.items()):
        y = (row + 1) * pitch - 0.5  # of the pictures' centres
        axes.text(-0.5, y, title, ha="right", va="center", fontsize=10)
        for x, (image, caption, right) in enumerate(cells):
            down, across = 0.4 * np.divide(image.shape[:2], max(image.shape[:2]))
            place = (x - across, x + across, y + down, y - down)
            axes.imshow(image.clip(0, 1), cmap="gray", vmin=0, vmax=1, extent=place)
            lines = (line if len(line) < 15 else f"{line:.13}…" for line in caption.split("\n"))
            colour = "darkgreen" if right else "firebrick"
            axes.text(
                x, y - down - 0.06, "\n".join(lines), ha="center", color=colour, fontsize=size
            )
    axes.set(xlim=(-0.5, max(map(len, rows.values())) - 0.5), ylim=(len(rows) * pitch, 0))
    axes.set_axis_off()


def draw_training(path: PathLike, histories: Mapping[str, History]) -> None:
    """A column for each model: its loss, and its accuracies, by epoch."""
    lines = {"val_accuracy": "clean, held out", "val_robust_accuracy": "robust, held out"}
    lines |= {"seen_accuracy": "clean, seen before", "seen_robust_accuracy": "robust, seen before"}
    with _figure(path, 4 * len(histories), 7) as figure:
        grid = figure.subplots(2, len(histories), squeeze=False, sharex="col")
        for (top, bottom), (name, history) in zip(grid.T, histories.items(), strict=True):
            logs, epochs = history.epochs, range(1, len(history.epochs) + 1)
            top.plot(epochs, [log.get("loss", np.nan) for log in logs], ".-")
            top.set(title=name, ylabel="training loss")
            trained_on = "training batches" + ", under attack" * (name != "undefended")
            for key, label in ({"accuracy": trained_on} | lines).items():
                if key in logs[0]:
                    bottom.plot(epochs, [log.get(key, np.nan) for log in logs], ".-", label=label)
            if history.best_epoch:
                bottom.axvline(history.best_epoch, color="grey", linestyle=":", label="kept")
            bottom.set(xlabel="epoch", ylabel="accuracy")
            bottom.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            bottom.yaxis.set_major_formatter(PercentFormatter(1))
            bottom.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), frameon=False)


def draw_robustness(path: PathLike, report: Report) -> None:
    """Accuracy against eps, above the weakest images and their adversaries."""
    cells: dict[str, list[Captioned]] = {"clean": [], "attacked": []}
    for example in report.weakest:
        image = report.per_image[example.position]
        became = f"{report.name_of(image.became)}\nat {amount(report, image.distance)}"
        cells["clean"].append((example.clean, report.name_of(example.label), True))
        cells["attacked"].append((example.adversary, became, False))
    heights = [4, 2.9 if report.weakest else 1e-3]
    with _figure(path, 9, sum(heights)) as figure:
        parts = figure.subfigures(2, 1, height_ratios=heights, squeeze=False)[:, 0]
        _plot_curve(parts[0].subplots(), report)
        if report.weakest:
            _fill_grid(parts[1], cells)


def curve_as_svg(report: Report) -> bytes:
    with _canvas(5.2, 3.2, "svg", picture := io.BytesIO()) as figure:
        _plot_curve(figure.subplots(), report)
    return picture.getvalue()


def _plot_curve(axes: Axes, report: Report) -> None:
    """Only the smallest changes give a line. Between two eps, nothing was measured."""
    eps = [result.eps for result in report.results]
    right = max(eps, default=0)
    if (distances := report.distances) is not None:
        broken = distances[np.isfinite(distances)]
        right = max(right, np.quantile(broken, _SHOWN) if len(broken) else 1)
        lines = (distances, "C0-", "under attack"), (report.proved_distances, "C2--", "proved")
        for limits, style, label in lines:
            if limits is not None:
                steps = np.union1d(limits[np.isfinite(limits)], [0, 2 * right])
                left = 1 - np.searchsorted(np.sort(limits), steps, "right") / len(limits)
                axes.plot(steps, left, style, drawstyle="steps-post", label=label)
    if eps:
        robust = np.array([result.robust_accuracy for result in report.results])
        reach = np.abs(np.array([result.interval for result in report.results]).T - robust)
        label = "under attack, 95% interval"
        axes.errorbar(eps, robust, reach, fmt="oC0", capsize=3, label=label, clip_on=False)
    if any(proved := [result.proved_accuracy for result in report.results]):
        axes.plot(eps, np.array(proved), "xC2", label="proved at that eps", clip_on=False)
    axes.plot(0, report.clean_accuracy, "ks", label="clean", clip_on=False)

    norm = "length of the change (L2)" if report.norm == "l2" else "largest change of a pixel"
    axes.set(
        xlabel=f"eps: {norm}", ylabel="accuracy", ylim=(0, 1.02), xlim=(0, 1.1 * right or 0.01)
    )
    if in_levels(report):
        ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, 255 * axes.get_xlim()[1])
        axes.xaxis.set_major_locator(FixedLocator(np.divide(ticks, 255).tolist()))
        axes.xaxis.set_major_formatter(lambda x, _: amount(report, x))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.3)
    axes.legend()
