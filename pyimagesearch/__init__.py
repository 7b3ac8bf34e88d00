"""Adversarial attacks and defenses for Keras image classifiers.

The tutorials are `adversary`, `resnet`, `simplecnn`, `fgsm`, `datagen` and `utils`.
"""
