"""Adversarial attacks and defenses for Keras image classifiers.

Nothing is imported here, so that `--help` does not wait for TensorFlow.
"""
