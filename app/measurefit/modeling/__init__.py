"""A table and a request to a model: encoding, tuning, validation, calibration and the model file."""
