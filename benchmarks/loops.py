"""Time to equal robustness: `defend` against a plain PyTorch loop, on the same network and attack.

python benchmarks/loops.py FOLDER [PART ...]    FOLDER has CIFAR-10 as train/ and test/
"""

import time
from collections.abc import Iterator

import numpy as np
import torch
from inputs import cifar_folder
from timing import call, run_named, show
from torch.nn.functional import cross_entropy

from pyimagesearch.classifier import Classifier
from pyimagesearch.datasets import Dataset, load_data
from pyimagesearch.defenses import DEFENSES, defend
from pyimagesearch.defenses.networks import NETWORKS
from pyimagesearch.defenses.recipes import Recipe
from pyimagesearch.robustness import evaluate
from pyimagesearch.speed.imports import keras
from pyimagesearch.speed.processor import prefer_onednn

CIFAR = cifar_folder()
MULTIPLES = (2, 3)  # of our time, that the loop gets
SCORED = 4000


def digits() -> None:
    """MNIST at eps 0.1: a short run, and the default one."""
    recipe = DEFENSES["pgd"].recipe(0.1)
    for epochs in (2, recipe.epochs):
        compare(load_data(), 0.1, recipe, epochs)


def cifar() -> None:
    """CIFAR-10 at 8/255: a short run."""
    compare(load_data(CIFAR), 8 / 255, DEFENSES["pgd"].colour(8 / 255), epochs=2)


def compare(data: Dataset, eps: float, recipe: Recipe, epochs: int) -> None:
    """The loop trains afresh, for longer each time, until it is as robust as ours."""
    prefer_onednn()  # as the training script does, and before these two load TensorFlow
    from twins import to_torch, twin

    from pyimagesearch.simplecnn import SimpleCNN

    (images, labels), test, shape = data.train.arrays(), data.test.first(SCORED), data.train.shape

    def new_network() -> keras.Model:
        keras.utils.set_random_seed(0)
        return NETWORKS.get(recipe.arch, SimpleCNN).build(*shape, 10)

    def robustness(name: str, model: object, seconds: float) -> float:
        classifier = Classifier(model, (0, 1), input_shape=shape)
        report = evaluate(classifier, test, eps, attacks=["pgd", "apgd-margin"], checks=False)
        clean, robust = report.clean_accuracy, report.results[0].robust_accuracy
        show(name, f"{seconds:.0f} s", f"clean {clean:.2%}", f"robust {robust:.2%}")
        return robust

    model, options = new_network(), {"input_range": (0, 1), "epochs": epochs, "verbose": 0}
    seconds, _ = call(lambda: defend(model, (images, labels), eps=eps, **options))
    ours = robustness(f"ours, {epochs} epochs", model, seconds)

    x, y = to_torch(images), torch.from_numpy(labels)
    for multiple in MULTIPLES:
        torch.manual_seed(0)
        net = twin(new_network()).requires_grad_(True).to(memory_format=torch.channels_last)
        steps = plain_loop(net, x, y, eps, recipe, multiple * seconds)
        name = f"PyTorch, {steps * recipe.batch_size / len(x):.1f} epochs"
        if robustness(name, net, multiple * seconds) >= ours:
            break


def plain_loop(
    net: torch.nn.Module,
    x: torch.Tensor,
    y: torch.Tensor,
    eps: float,
    recipe: Recipe,
    seconds: float,
) -> int:
    """Fused Adam on every image, with our attack. Photos are mirrored. Returns the steps it took.

    The rate and eps have our schedules, but follow the clock, so that both end as the time does.
    """
    optimizer, start = torch.optim.Adam(net.parameters(), fused=True), time.perf_counter()
    for step, rows in enumerate(shuffled(len(x), recipe.batch_size)):
        if (done := (time.perf_counter() - start) / seconds) >= 1:
            break
        fall = max(done - recipe.warm_up, 0) / (1 - recipe.warm_up)
        rate = min(done / recipe.warm_up, np.cos(np.pi / 2 * fall) ** 2)
        optimizer.param_groups[0]["lr"] = float(rate * recipe.learning_rate)
        ramp = np.sin(np.pi / 2 * min(done / recipe.ramp, 1)) ** 4

        batch = x[rows].contiguous(memory_format=torch.channels_last)
        batch = batch.flip(3) if recipe.mirrors and step % 2 else batch
        found = attack(net.eval(), batch, y[rows], eps * recipe.overshoot * ramp, recipe)
        optimizer.zero_grad()
        cross_entropy(net.train()(found), y[rows]).backward()
        optimizer.step()
    return step


def shuffled(images: int, size: int) -> Iterator[torch.Tensor]:
    """Full batches of rows, epoch after epoch."""
    while True:
        yield from torch.randperm(images)[: images // size * size].split(size)


def attack(
    net: torch.nn.Module, x: torch.Tensor, y: torch.Tensor, eps: float, recipe: Recipe
) -> torch.Tensor:
    found = (x + (recipe.noise or 1) * torch.empty_like(x).uniform_(-eps, eps)).clamp_(0, 1)
    centre = found.clone() if recipe.noise else x
    low, high = (centre - eps).clamp_(min=0), (centre + eps).clamp_(max=1)
    for step in range(recipe.attack_steps):
        (gradient,) = torch.autograd.grad(cross_entropy(net(found.requires_grad_()), y), found)
        size = recipe.stride * eps * (1 - 0.8 * step / recipe.attack_steps)
        found = found.detach().add(gradient.sign_(), alpha=size).clamp_(low, high)
    return found


if __name__ == "__main__":
    run_named(digits, cifar)
