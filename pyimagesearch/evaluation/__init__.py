"""The parts behind `robustness.py`."""
