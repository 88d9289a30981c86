"""A trained model put to the test: on new rows, or at another threshold."""
