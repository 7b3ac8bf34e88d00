"""Other people's models: a PyTorch module, and ResNet50 on real photos, against AutoAttack."""

import json
import shutil

import numpy as np
import torch
from evaluation import autoattack, ours, sample
from inputs import photo_files
from timing import WORK, run_named, show
from twins import TimmResNet, twin

from pyimagesearch.attacks import pgd
from pyimagesearch.robustness import data_for
from pyimagesearch.zoo import load_classifier
from pyimagesearch.zoo.files import load_model

EPS, CROP = 0.15 / 255, 0.875  # at this eps, about a third of the photos stand
LOADER = """
from pathlib import Path
import sys, torch
sys.path.insert(0, str(Path(__file__).parents[1]))
def load():
    return torch.load(Path(__file__).with_name("twin.pt"), weights_only=False)
"""


def pytorch() -> None:
    """The PGD-trained digit model, as a Keras file and as its PyTorch twin."""
    file, (images, labels) = WORK / "default" / "pgd.keras", sample()
    torch.save(net := twin(load_model(file)), WORK / "twin.pt")
    (WORK / "twin.py").write_text(LOADER)
    seconds, stands = autoattack(net, images, labels, 0.1)
    show("AutoAttack", f"{stands.mean():.1%}", f"{seconds:.0f} s")
    for name, model in (("Keras", file), ("PyTorch", f"{WORK / 'twin.py'}:load")):
        flags = ("--input-range", 0, 1, "--data", WORK / "sample.npz", "--eps", 0.1)
        robust, cost = ours("--model", model, *flags)
        show(name, f"{robust:.1%}", cost, f"{seconds / cost.seconds:.1f} times as fast")


def resnet50() -> None:
    """Twenty photos. AutoAttack is timed on the one that we leave closest to breaking."""
    folder = WORK / "imagenet"
    for file in photo_files():
        (place := folder / str(int(file.stem.rpartition("_")[2]))).mkdir(
            parents=True, exist_ok=True
        )
        shutil.copy(file, place)
    flags = ("--crop", CROP, "--data", folder, "--eps", EPS, "--save-adversarial", WORK / "a.npz")
    robust, cost = ours("--model", "resnet50", *flags)
    clean = json.loads((WORK / "ours.json").read_bytes())["clean_accuracy"]
    show("ours", f"clean {clean:.0%}, robust {robust:.0%}", cost)

    classifier = load_classifier("resnet50", crop=CROP)
    images, labels = data_for(classifier, folder).test.arrays()
    standing = np.flatnonzero(classifier.predict(np.load(WORK / "a.npz")["images"]) == labels)
    margins = pgd(classifier, images[standing], labels[standing], EPS).margin
    closest = standing[np.argsort(-margins)[:1]]
    seconds, stands = autoattack(TimmResNet(), images[closest], labels[closest], EPS)
    whole = seconds / len(closest) * len(standing)  # as if the broken ones cost it nothing
    speed = f"{whole:.0f} s for all {len(standing)}: {whole / cost.seconds:.1f} times ours"
    show("AutoAttack", f"{stands.sum()} of {len(closest)} stand", f"{seconds:.0f} s", speed)


if __name__ == "__main__":
    run_named(pytorch, resnet50)
