"""Each command and documented function on a small and a large input, in a process of its own.

The inputs are Fashion-MNIST and altered photos, on which nothing was tuned.
"""

import shutil

import cv2
from inputs import FASHION, photo_files
from timing import WORK, command, run_named, show

HERE = WORK / "sizes"
MODEL = HERE / "run-5000" / "pgd.keras"
SETUP = f"""
import sys, numpy as np
from pyimagesearch.datasets import load_data
from pyimagesearch.zoo import load_classifier
x, y = load_data({str(FASHION)!r}).test.first(int(sys.argv[1])).arrays()
classifier = load_classifier({str(MODEL)!r})
model = classifier.model
"""
CALLS = {
    "classifier": "classifier.predict(x)",
    "fgsm": "generate_image_adversary(model, x, np.eye(10)[y])",
    "datagen": "next(generate_adversarial_batch(model, len(x), x, np.eye(10)[y], x.shape[1:]))",
    "attacks": "pgd(classifier, x, y, 0.1), apgd(classifier, x, y, 0.1, steps=20)",
    "robustness": "evaluate(classifier, (x, y), 0.1)",
    "defenses": "defend(classifier, (x, y), epochs=2, verbose=0)",
}


def photos() -> None:
    """One photo and sixty: the 20, each mirrored, upside down and enlarged."""
    shutil.rmtree(folder := HERE / "photos", ignore_errors=True)
    folder.mkdir(parents=True)
    for file in photo_files():
        image = cv2.imread(str(file))
        forms = (image[:, ::-1], image[::-1], cv2.resize(image, (4000, 3000)))
        for number, form in enumerate(forms):
            cv2.imwrite(str(folder / f"{file.stem}-{number}.jpg"), form)
    for name, source in (("1 photo", min(folder.iterdir())), ("60 photos", folder)):
        show("predict", name, command("predict_normal.py", "-i", source))
        shutil.rmtree(HERE / "made", ignore_errors=True)
        flags = ("-i", source, "-o", f"{HERE / 'made'}/", "-t", 500)
        show("attack", name, command("generate_targeted_adversary.py", *flags))


def training() -> None:
    """A new network on 500 and 5,000 images, and then hardening the undefended one."""
    for count in (500, 5000):
        run, hardened = HERE / f"run-{count}", HERE / f"hardened-{count}"
        flags = ("train_adversarial_defense.py", "--data", FASHION, "--limit", count, "--eps", 0.1)
        for folder, more in ((run, ()), (hardened, ("--model", run / "undefended.keras"))):
            shutil.rmtree(folder, ignore_errors=True)
            show(folder.name, command(*flags, "--output-dir", folder, *more))


def evaluation() -> None:
    """The larger run's model, on 50 and 5,000 images."""
    flags = ("-m", "pyimagesearch.evaluate", "--model", MODEL, "--data", FASHION)
    for more in (("--eps", 0.1), ("--eps", 1, "--norm", "l2"), ("--smallest",)):
        for count in (50, 5000):
            show(" ".join(map(str, more)), count, command(*flags, *more, "--limit", count))


def functions() -> None:
    """The same model through imports. `classifier` is little more than the start-up."""
    for module, line in CALLS.items():
        code = f"{SETUP}from pyimagesearch.{module} import *\n{line}"
        for count in (50, 5000):
            show(module, count, command("-c", code, count))


if __name__ == "__main__":
    run_named(photos, training, evaluation, functions)
