"""A column of cells at a time, as Arrow arrays: the raw cells of a file, and their conversion to a type."""
