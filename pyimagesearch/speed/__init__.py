"""Tricks that change the time and not the result. You can read the rest without them."""
