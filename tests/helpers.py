import json
import os
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
from keras import layers
from PIL import Image

from pyimagesearch.classifier import Classifier

ROOT = Path(__file__).parents[1]
PIG = ROOT / "pig.jpg"
DUAL = {"linf": 1, "l2": 2}


def environment(**variables):
    return os.environ | {"PYTHONPATH": str(ROOT)} | variables


def python(*arguments, **variables):
    """Run Python in a process of its own."""
    command, env = [sys.executable, *arguments], environment(**variables)
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)


def read_json(path):
    return json.loads(Path(path).read_bytes())


def pixels_of(path):
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB")).astype(int)


def linear_model(kernel, bias, shape):
    model = keras.Sequential([keras.Input(shape), layers.Flatten(), layers.Dense(len(bias))])
    model.set_weights([kernel, bias])
    return model


def linear_problem(classes, norm):
    """Mid-grey images, their labels, and each one's exact distance to another class."""
    rng = np.random.default_rng(classes)
    kernel = rng.normal(size=(16, classes)).astype("float32")
    images = rng.uniform(0.4, 0.6, (100, 4, 4, 1)).astype("float32")
    logits = (images.reshape(-1, 16) - 0.5) @ kernel
    labels = logits.argmax(axis=1)
    gaps = logits.max(axis=1, keepdims=True) - logits
    slopes = np.linalg.norm(kernel.T[labels, None] - kernel.T, DUAL[norm], axis=2)
    distances = np.where(slopes > 0, gaps / (slopes + 1e-30), np.inf).min(axis=1)
    model = linear_model(kernel, -0.5 * kernel.sum(axis=0), (4, 4, 1))
    return Classifier(model, (0, 1)), images, labels, distances


def write_class_folders(root, images, labels, names):
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        folder = Path(root, names[label])
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.rint(image * 255).astype(np.uint8).squeeze()).save(
            folder / f"{index}.png"
        )
