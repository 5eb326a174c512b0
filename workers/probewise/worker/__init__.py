"""The Celery worker: takes in the stream, decides, publishes and sweeps."""
