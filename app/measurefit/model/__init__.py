"""A trained model and its scoring. Nothing here imports a solver."""
