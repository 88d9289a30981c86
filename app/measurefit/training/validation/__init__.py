"""Honest measurement: which rows choose, which rows test, and the metrics with their intervals."""
