"""L-infinity PGD with 40 steps in each peer library, behind one signature.

Each gets a compiled TensorFlow model or a native PyTorch one, and returns float images in 0-1.
"""

from collections.abc import Callable

import foolbox
import numpy as np
import tensorflow as tf
import torch
from art.attacks.evasion import ProjectedGradientDescent
from art.estimators.classification import PyTorchClassifier
from cleverhans.tf2.attacks.projected_gradient_descent import projected_gradient_descent
from twins import to_torch, without_torchvision

from pyimagesearch.classifier import Classifier

Attack = Callable[[np.ndarray, np.ndarray], np.ndarray]  # images, classes -> adversaries
STEPS = 40


def pgd_peers(
    classifier: Classifier, twin: torch.nn.Module, eps: float, targeted: bool
) -> dict[str, Attack]:
    without_torchvision()
    import torchattacks

    step, classes, compiled = eps / 4, classifier.classes, tf.function(classifier.forward_with)
    height, width, channels = classifier.photo_shape

    def with_cleverhans(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        options = {"clip_min": 0.0, "clip_max": 1.0, "targeted": targeted, "rand_init": True}
        x, y = tf.constant(x), tf.constant(y)
        return projected_gradient_descent(
            compiled, x, eps, step, STEPS, np.inf, y=y, **options
        ).numpy()

    def with_foolbox(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        attack = foolbox.attacks.LinfPGD(abs_stepsize=step, steps=STEPS)
        criterion = foolbox.TargetedMisclassification if targeted else foolbox.Misclassification
        model = foolbox.TensorFlowModel(compiled, bounds=(0, 1))
        return attack(model, tf.constant(x), criterion(tf.constant(y)), epsilons=eps)[1].numpy()

    def with_art(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        loss = torch.nn.CrossEntropyLoss()
        model = PyTorchClassifier(
            twin, loss, (channels, height, width), classes, clip_values=(0, 1)
        )
        attack = ProjectedGradientDescent(
            model, np.inf, eps, step, None, STEPS, targeted, 1, batch_size=len(x), verbose=False
        )
        return attack.generate(to_torch(x).numpy(), y).transpose(0, 2, 3, 1)

    def with_torchattacks(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        attack = torchattacks.PGD(twin, eps, step, STEPS)
        if targeted:
            attack.set_mode_targeted_by_label(quiet=True)
        return attack(to_torch(x), torch.from_numpy(y)).permute(0, 2, 3, 1).numpy()

    return {
        "CleverHans": with_cleverhans,
        "Foolbox": with_foolbox,
        "ART": with_art,
        "torchattacks": with_torchattacks,
    }


def in_batches(attack: Attack, images: np.ndarray, classes: np.ndarray, size: int) -> np.ndarray:
    starts = range(0, len(images), size)
    return np.concatenate([attack(images[i : i + size], classes[i : i + size]) for i in starts])
