"""The computing side: a Celery worker that holds shards and runs the map and reduce `tasks` of any job."""
