"""A model as one self-contained page."""
