"""Type inference: each column's type and cell format, from the options, the file's declarations and its cells."""
