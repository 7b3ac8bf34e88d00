import json
import os
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
from keras import layers
from PIL import Image

ROOT = Path(__file__).parents[1]
PIG = ROOT / "pig.jpg"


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


def write_class_folders(root, images, labels, names):
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        folder = Path(root, names[label])
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.rint(image * 255).astype(np.uint8).squeeze()).save(
            folder / f"{index}.png"
        )
