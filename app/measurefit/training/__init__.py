"""A table and a request to a model: tuning, validation, the threshold and calibration."""
