"""The job's side. `executor` turns a solver's calls into rounds, and `rounds` launches and retries them."""
