"""Adversarial attacks and defenses for Keras image classifiers.

The tutorials are `adversary`, `resnet`, `simplecnn`, `fgsm`, `datagen` and `utils`.
"""

__version__ = "0.2.0.dev0"
