"""Carrying out jobs. The runner holds the leases and writes the results; its child processes do the work."""
