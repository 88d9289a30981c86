"""The work of each command of `measurefit.cli`."""
