"""An SMLM model as one SQL query."""
