"""Both algorithms as scikit-learn estimators."""
