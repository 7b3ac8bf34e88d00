"""Files that are tried somewhere else: after handling, and on models that the attack never saw.

Every figure is from the saved files, read and handled by code that the package does not use.
"""

import io
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
import torch
from inputs import photo_files, random_targets
from PIL import Image
from timing import WORK, call, run_named, show
from torch.nn import functional
from twins import TimmResNet, to_torch, without_torchvision

from pyimagesearch.adversary import Settings
from pyimagesearch.images import fit, read_photo
from pyimagesearch.photo import attack_photos
from pyimagesearch.zoo import load_classifier

PHOTOS = [read_photo(file).pixels for file in photo_files()]
TARGETS = random_targets(len(PHOTOS))
JUDGES = (
    "convnext_tiny.fb_in1k",
    "densenet121.ra_in1k",
    "mobilenetv3_large_100.ra_in1k",
    "vit_base_patch16_224.augreg2_in21k_ft_in1k",
)
rng = np.random.default_rng(0)


def saved(name: str, models: list[str], targets: object, **options: object) -> list[Path | None]:
    """The files of one timed attack on all photos. A miss has none."""
    attack = partial(attack_photos, [*map(load_classifier, models)])
    attack(PHOTOS[:8], None, Settings(steps=0, **options | {"sturdy": False}))  # compile first
    seconds, results = call(partial(attack, PHOTOS, targets, Settings(**options)))
    steps = np.mean([len(result.losses) for result in results])
    change = max(result.largest_change for result in results)
    show(name, f"{seconds / len(PHOTOS):.2f} s a photo", f"{steps:.0f} steps", f"change {change}")
    shutil.rmtree(folder := WORK / name, ignore_errors=True)
    folder.mkdir(parents=True)
    files = [folder / f"{n}.png" if x.success else None for n, x in enumerate(results)]
    for result, file in zip(results, files, strict=True):
        if file:
            result.save(file)
    return files


def standard_crop(image: Image.Image) -> Image.Image:
    return image.resize((256, 256), Image.BILINEAR).crop((16, 16, 240, 240))


def crop(image: Image.Image) -> Image.Image:
    size = np.ceil(image.size * rng.uniform(0.8, 1, 2))
    corner = rng.integers(image.size - size + 1)
    return image.crop(np.concatenate([corner, corner + size]).tolist())


def scaling(image: Image.Image) -> Image.Image:
    size = np.ceil(np.multiply(image.size, rng.uniform(2 / 3, 1))).astype(int).tolist()
    return image.resize(size, int(rng.choice([Image.BILINEAR, Image.BICUBIC, Image.LANCZOS])))


def jpeg(image: Image.Image) -> Image.Image:
    image.save(stream := io.BytesIO(), "JPEG", quality=int(rng.choice([75, 75, 85, 95])))
    return Image.open(stream)


def sturdy() -> None:
    """Twenty photos to random targets at 8 levels, and three draws of each kind of handling."""
    files, model = saved("sturdy", ["resnet50"], TARGETS, sturdy=True), TimmResNet()
    chains = [[standard_crop], [crop], [scaling], [jpeg], [jpeg, crop], [crop, scaling, jpeg]]
    for chain in chains:
        kept, draws = 0, 1 if chain == [standard_crop] else 3
        for file, target in zip(files, TARGETS, strict=True):
            for _ in range(draws if file else 0):
                image = Image.open(file)
                for handle in chain:
                    image = handle(image)
                pixels = np.float32(image.resize((224, 224), Image.BILINEAR))[None]
                kept += int(model(to_torch(pixels / 255)).argmax()) == target
        show(", ".join(x.__name__ for x in chain), f"{kept} of {draws * len(files)}")


def keep_size() -> None:
    """The same at 4 levels and their own size, through Keras's loader and TensorFlow's resizers."""
    files = saved("keep-size", ["resnet50"], TARGETS, keep_size=True, eps=4 / 255)
    readers: dict[str, Callable] = {
        "load_img": partial(keras.utils.load_img, target_size=(224, 224))
    }
    for method in ("bilinear", "nearest"):
        resize = partial(tf.image.resize, size=(224, 224), method=method)
        readers[method] = lambda file, resize=resize: resize(np.array(Image.open(file)))
    model, made = TimmResNet(), [bool(file) for file in files]
    for name, read in readers.items():
        answers = model(to_torch(np.float32([read(file) for file in files if file]) / 255))
        show(name, f"{np.sum(answers.argmax(1).numpy() == TARGETS[made])} of {len(files)}")


def _shuffled_and_turned(images: torch.Tensor) -> torch.Tensor:
    """Three strips in a new order, each turned by up to 24 degrees and shuffled the other way."""

    def pieces(x: torch.Tensor, axis: int) -> list[torch.Tensor]:
        shares = rng.random(3)
        ends = np.cumsum(shares / shares.sum() * (x.shape[axis] - 3) + 1).astype(int)
        parts = x.tensor_split(ends[:2].tolist(), axis)
        return [parts[index] for index in rng.permutation(3)]

    def turned(x: torch.Tensor) -> torch.Tensor:
        angle, aspect = np.radians(rng.uniform(-24, 24)), x.shape[2] / x.shape[3]
        cos, sin = np.cos(angle), np.sin(angle)
        turn = torch.tensor([[cos, sin * aspect, 0], [-sin / aspect, cos, 0]], dtype=x.dtype)
        grid = functional.affine_grid(turn.expand(len(x), 2, 3), x.shape, align_corners=False)
        return functional.grid_sample(x, grid, align_corners=False)

    one, other = rng.permutation([2, 3]).tolist()
    return torch.cat([torch.cat(pieces(turned(x), other), other) for x in pieces(images, one)], one)


def bsr(model: torch.nn.Module, image: torch.Tensor, eps: float = 16 / 255) -> torch.Tensor:
    """Wang et al., 2024: ten steps with momentum, each on twenty copies of one image."""
    label, x, velocity = model(image).argmax(1), image, 0
    for _ in range(10):
        x = x.detach().requires_grad_()
        for _ in range(5):  # in fours, which is faster than all twenty at once
            logits = model(torch.cat([_shuffled_and_turned(x) for _ in range(4)]))
            functional.cross_entropy(logits, label.expand(4)).backward()
        velocity = velocity + x.grad / x.grad.abs().mean()
        x = (x + eps / 10 * velocity.sign()).clamp(image - eps, image + eps).clamp(0, 1)
    return (255 * x.detach()).round() / 255


def _clean() -> torch.Tensor:
    return to_torch(np.float32([fit(photo, (224, 224, 3)) for photo in PHOTOS]) / 255)


def _read(files: list[Path | None]) -> torch.Tensor:
    """A miss counts as the unchanged photo."""
    images = _clean()
    for row, file in enumerate(files):
        if file:
            images[row] = to_torch(np.float32(Image.open(file))[None] / 255)
    return images


def _judge(attacks: dict[str, torch.Tensor], targets: np.ndarray | None) -> None:
    """Without targets, a success is a change of the judge's own answer."""
    without_torchvision()
    import timm

    counts = {name: [] for name in attacks}
    for judge in JUDGES:
        net = timm.create_model(judge, pretrained=True).eval().requires_grad_(False)
        mean, std = (torch.tensor(net.pretrained_cfg[k])[:, None, None] for k in ("mean", "std"))
        before = net((_clean() - mean) / std).argmax(1).numpy() if targets is None else None
        for name, images in attacks.items():
            answers = net((images - mean) / std).argmax(1).numpy()
            counts[name].append(
                np.sum(answers != before if targets is None else answers == targets)
            )
    show("", *JUDGES, "mean")
    for name, row in counts.items():
        show(name, *row, f"{np.mean(row) / len(PHOTOS):.1%}")


def untargeted() -> None:
    """From ResNet50 at 16 levels, against BSR on timm's copy."""
    ours, model = _read(saved("untargeted", ["resnet50"], None, transfer=True)), TimmResNet()
    seconds, theirs = call(lambda: torch.cat([bsr(model, x[None]) for x in _clean()]))
    show("BSR", f"{seconds / len(PHOTOS):.2f} s a photo")
    _judge({"ours": ours, "BSR": theirs}, None)


def targeted() -> None:
    """From both ResNets at 16 levels, to random targets."""
    files = saved("targeted", ["resnet50", "resnet18"], TARGETS, transfer=True)
    _judge({"ours": _read(files)}, TARGETS)


if __name__ == "__main__":
    run_named(sturdy, keep_size, untargeted, targeted)
