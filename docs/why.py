"""Draw the pictures of why.md, from the models that the training script leaves in a folder."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from pyimagesearch.attacks import fgsm, pgd
from pyimagesearch.cli import Arguments, command, flags
from pyimagesearch.datasets import load_data
from pyimagesearch.speed.imports import start_tensorflow
from pyimagesearch.zoo import load_classifier

EPS, DIGITS = 0.1, 1000
SIZES = np.linspace(0, EPS, 11)


def draw(path: Path, panels: dict[str, dict[str, list]], images: dict) -> None:
    """Some images, then a panel of accuracy curves for each model."""
    widths = [1] * len(images) + [2] * len(panels)
    figure = Figure((11, 3.2), dpi=100, layout="constrained")
    row = figure.subplots(1, len(widths), width_ratios=widths)
    for axes, (title, image) in zip(row, images.items(), strict=False):
        axes.imshow(image, cmap="gray", vmin=0, vmax=1)
        axes.set(title=title, xticks=[], yticks=[])
    for axes, (title, curves) in zip(row[len(images) :], panels.items(), strict=True):
        for label, curve in curves.items():
            axes.plot(SIZES, curve, label=label)
        axes.set(title=title, xlabel="change of each pixel", ylabel="accuracy", ylim=(0, 1.03))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    row[len(images)].legend(loc="lower left")
    figure.savefig(path)


@command
def main(arguments: Arguments) -> int:
    parser = flags.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the output folder of a default run on MNIST")
    folder = parser.parse_args(arguments).folder
    start_tensorflow()
    names = ("undefended", "finetune", "pgd")
    models = {name: load_classifier(folder / f"{name}.keras") for name in names}
    x, y = load_data().test.first(DIGITS).arrays()

    def along(name: str, end: np.ndarray) -> list[float]:
        """The accuracy on the way from the clean images to `end`."""
        return [np.mean(models[name].predict(x + (end - x) * size / EPS) == y) for size in SIZES]

    old = fgsm(models["undefended"], x, y, EPS).images
    noisy = (x + EPS * np.random.default_rng(0).choice([-1, 1], x.shape)).clip(0, 1)
    shown = {"clean": x[:1], "random signs": noisy[:1], "the gradient's signs": old[:1]}
    images = {f"{k}\nseen as {models['undefended'].predict(v)[0]}": v[0] for k, v in shown.items()}
    curves = {"random signs": along("undefended", noisy), "gradient": along("undefended", old)}
    draw(folder / "why-attacks.png", {f"{DIGITS:,} digits": curves}, images)

    panels = {
        name: {
            "old FGSM": along(name, old),
            "fresh PGD": along(name, pgd(model, x, y, EPS, stop_early=False).images),
        }
        for name, model in models.items()
    }
    draw(folder / "why-defenses.png", panels, {})
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
