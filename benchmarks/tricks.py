"""What each file of `pyimagesearch/speed` gains, against the same job without it."""

import os
import time
from contextlib import nullcontext, suppress
from functools import partial
from unittest.mock import patch

import keras
import numpy as np
import tensorflow as tf
from timing import call, command, run_named, show

from pyimagesearch.attacks.goals import measure_gradient
from pyimagesearch.classifier import Classifier
from pyimagesearch.datasets import load_data
from pyimagesearch.datasets.splits import from_arrays
from pyimagesearch.defenses import defend
from pyimagesearch.defenses.feeding import batches
from pyimagesearch.errors import TrainingFailed
from pyimagesearch.losses import cross_entropy
from pyimagesearch.simplecnn import SimpleCNN
from pyimagesearch.speed import precision, products
from pyimagesearch.speed.convolutions import FAST_GRADIENTS
from pyimagesearch.speed.kernels import Adam, Fused
from pyimagesearch.zoo import load_classifier
from pyimagesearch.zoo.new_head import with_new_head


def best(job: partial, repeats: int = 5) -> float:
    return min(call(job)[0] for _ in range(repeats))


def imports() -> None:
    """`--help`, our import of TensorFlow, and a bare one."""
    ours = "from pyimagesearch.speed.imports import start_tensorflow; start_tensorflow()"
    for line in (("predict_normal.py", "--help"), ("-c", ours), ("-c", "import tensorflow")):
        show(line[1][:24], command(*line, repeats=3))


def processor() -> None:
    """The part `tuning`, with oneDNN and without. Its lines are in the log of commands."""
    for switch in "10":
        with patch.dict(os.environ, TF_ENABLE_ONEDNN_OPTS=switch):
            show(f"oneDNN {switch}", command("benchmarks/tricks.py", "tuning"))


def convolutions() -> None:
    """A batched gradient with our gradients and with TensorFlow's, timed in turns."""

    def digits() -> Classifier:
        return Classifier(SimpleCNN.build(28, 28, 1, 10), (0, 1))

    for load, count in ((digits, 1024), (load_classifier, 8)):
        ours, stock = load(), load()
        x, labels = np.random.random((count, *ours.photo_shape)), np.zeros(count, int)
        state = {"x": x, "labels": labels, "targets": labels + 1}
        jobs = [partial(measure_gradient, each, cross_entropy, state) for each in (ours, stock)]
        jobs[0]()
        with patch.dict(FAST_GRADIENTS, clear=True):  # which the first call's trace keeps
            jobs[1]()
        medians = 1e3 * np.median([[call(job)[0] for job in jobs] for _ in range(7)], axis=0)
        show(ours.model.name, f"ours {medians[0]:.0f} ms", f"stock {medians[1]:.0f} ms")


def kernels() -> None:
    """320 training steps of SimpleCNN, with and without them."""
    data = batches(load_data().train.first(320 * 64), 64, seed=0)
    fused, stock = Fused(SimpleCNN.build(28, 28, 1, 10), 10**4), SimpleCNN.build(28, 28, 1, 10)
    for name, model, kind in (("ours", fused, Adam), ("stock", stock, keras.optimizers.Adam)):
        model.compile(optimizer=kind(), loss="sparse_categorical_crossentropy")
        show(name, f"{best(partial(model.fit, data, shuffle=False, verbose=0), 4):.2f} s")


def tuning() -> None:
    """A fine-tuning step of ResNet18 on 64 images of 64x64, with both tricks and without each."""
    images, labels = np.random.random((1000, 64, 64, 3)), np.arange(1000) % 10
    model, times = with_new_head("resnet18", from_arrays(images, labels), 10), []
    clock = keras.callbacks.LambdaCallback(
        on_batch_end=lambda *_, **__: times.append(time.monotonic())
    )
    for name, switch in {
        "both": nullcontext(),
        "without products": patch.object(products, "is_tiny", return_value=False),
        "without bfloat16": patch.object(precision, "has_bfloat16", return_value=False),
    }.items():
        times.clear()
        with switch, suppress(TrainingFailed):  # noise has nothing to teach
            defend(
                model,
                (images, labels),
                eps=0.01,
                input_range=(0, 1),
                epochs=1,
                callbacks=[clock],
                verbose=0,
            )
        show(name, f"{1e3 * np.median(np.diff(times)):.0f} ms")


if __name__ == "__main__":
    tf.get_logger().setLevel("ERROR")
    run_named(imports, convolutions, kernels, tuning, processor)
