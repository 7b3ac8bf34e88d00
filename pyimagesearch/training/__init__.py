"""The parts behind `defenses.py` and the training script."""
