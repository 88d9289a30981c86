"""Metrics of held-out rows, and their intervals."""
