"""Honest measurement: which rows choose, which rows test, and the figures with their intervals."""
