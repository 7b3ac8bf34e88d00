"""Tricks for the sake of time. You can read the rest without them.

Two change what training gives, and say how: `kernels.py` and `precision.py`.
`benchmarks/tricks.py` and `benchmarks/digits.py` measure the gain that each file states.
"""
