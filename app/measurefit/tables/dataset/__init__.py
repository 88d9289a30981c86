"""The stored dataset: an upload written as typed Parquet with a profile of each column, and read back."""
