"""What coordinators and workers share: the Celery app, its messages, and the data in Redis."""
