"""Datasets, jobs, models and aliases over a database and a file store. Knows no HTTP and no Celery."""
