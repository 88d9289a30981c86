"""SMLM as a job: its parameters, its search, and the model that it leaves."""
