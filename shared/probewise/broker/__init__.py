"""Redis: the two public streams, and the Celery queue that wakes the workers."""

RESULTS = "probewise:results"
EVENTS = "probewise:events"


def results_of(problem: str) -> str:
    """Name a problem's own stream of results, which its senders may use in place of `RESULTS`."""
    return f"{RESULTS}:{problem}"
