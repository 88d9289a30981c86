"""Noticing that new rows are unlike the training rows."""
