"""What users create and read through the API: datasets, jobs, models, aliases and their results."""
