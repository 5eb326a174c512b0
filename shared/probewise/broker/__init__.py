"""Redis: the two public streams, and the Celery queue that wakes the workers."""

RESULTS = "probewise:results"
EVENTS = "probewise:events"
