"""The tutorial's second method: half of each batch is replaced by fresh FGSM adversaries."""

from collections.abc import Iterator
from typing import Any

from ..classifier import Classifier
from ..speed.imports import tf
from .recipes import Defense, Recipe


def batches(classifier: Classifier, normal: Any, eps: float) -> Any:
    from ..datagen import generate_mixed_adverserial_batch as generate

    def mixed() -> Iterator[tuple]:
        for x, y in normal.as_numpy_iterator():
            yield next(generate(classifier, len(x), x, y, x.shape[1:], eps, clip=True))

    return tf.data.Dataset.from_generator(mixed, output_signature=normal.element_spec)


DEFENSE = Defense(
    lambda eps: Recipe("simple", epochs=5, learning_rate=1e-3, batch_size=64),
    batches=batches,
    fine_tunes=True,
)
