"""SMLM: a sparse linear model fitted to a loss built from the measure (Zhang and Chandrasekar)."""
