"""The two photo scripts, timed from start to exit and judged from the files that they save."""

import shutil
from pathlib import Path

import cv2
import numpy as np
from inputs import photo_files, random_targets
from timing import ROOT, WORK, command, run_named, show

from pyimagesearch.adversary import Settings
from pyimagesearch.images import RESIZERS, fit, read_photo
from pyimagesearch.photo import attack_photos
from pyimagesearch.speed.imports import start_tensorflow
from pyimagesearch.zoo import load_classifier

ATTACK = "generate_targeted_adversary.py"


def pig() -> None:
    """Whole commands on one photo."""
    to_terrier = (ATTACK, "-o", WORK / "pig.png", "-c", 341, "-t", 189)
    command(*to_terrier, "-i", "pig.jpg")  # fills the caches
    ours = command(*to_terrier, "-i", "pig.jpg", repeats=5)
    tutorial = command("benchmarks/tutorial_attack.py", WORK / "tutorial.png")
    show(
        "pig", ours, f"tutorial {tutorial}", f"{tutorial.seconds / ours.seconds:.1f} times as fast"
    )

    bare = command("-c", "import tensorflow", repeats=5)
    predict = command("predict_normal.py", "-i", "pig.jpg", repeats=5)
    show("predict", predict, f"import {bare}", f"{predict.seconds / bare.seconds:.2f} of its time")

    large = cv2.resize(
        cv2.imread(str(ROOT / "pig.jpg")), (4000, 3000), interpolation=cv2.INTER_CUBIC
    )
    grain = np.random.default_rng(0).integers(6, size=large.shape, dtype=np.uint8)  # as a sensor's
    cv2.imwrite(str(WORK / "large.jpg"), cv2.add(large, grain))
    full = command(*to_terrier, "-i", WORK / "large.jpg", "--keep-size", "--eps", "4/255")
    show("12 megapixels", full, f"{full.seconds / ours.seconds:.1f} times the pig's time")


def many() -> None:
    """A folder of 20 photos, then of 200: the same ones, cropped in ten ways."""
    for copies in (1, 10):
        folder = WORK / "many"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        for file in photo_files():
            for crop in range(copies):
                pixels = cv2.imread(str(file))[3 * crop :, 3 * crop :]
                cv2.imwrite(str(folder / f"{file.stem}-{crop}.png"), pixels)
        cost = command(ATTACK, "-i", folder, "-o", folder / "out", "-t", 189, "--quiet")
        show(f"{20 * copies} photos", cost, f"{len(list(folder.glob('out/*')))} saved")


def success() -> None:
    """Twenty photos to random targets. The files are read again with OpenCV, and classified."""
    start_tensorflow()
    classifier, targets = load_classifier(), random_targets(20)
    photos = [read_photo(file) for file in photo_files()]
    for name, settings in {
        "PNG, 2/255": Settings(),
        "JPEG 75, 4/255": Settings(eps=4 / 255, suffix=".jpg", jpeg_quality=75),
        "keep size, 4/255": Settings(eps=4 / 255, keep_size=True),
    }.items():
        results, hits, sure = attack_photos(classifier, photos, targets, settings), 0, 0
        for result in results:
            result.save(path := Path(WORK, "result" + settings.suffix))
            pixels = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
            views = np.stack([fit(pixels, (224, 224, 3), resizer) for resizer in RESIZERS])
            scores = classifier.probabilities(views / 255)
            hits += (scores.argmax(axis=1) == result.target).all()
            sure += scores[:, result.target].min() >= 0.99
        change = max(result.largest_change for result in results)
        show(name, f"{hits} of 20 on target", f"{sure} at 99%", f"largest change {change}")


if __name__ == "__main__":
    run_named(pig, many, success)
