"""Rows to score, read with the types and cell formats of training: from JSON, data frames and files."""
