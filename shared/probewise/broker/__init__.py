"""Redis: the two public streams, and the Celery queue that rings the workers."""

RESULTS = "probewise:results"
EVENTS = "probewise:events"
