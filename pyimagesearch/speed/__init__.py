"""Tricks that change the time and not the result. You can read the rest without them.

`benchmarks/tricks.py` and `benchmarks/digits.py` measure the gain that each file states.
"""
