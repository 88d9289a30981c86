"""The cluster: the Celery app, its tasks and the chord executor."""
