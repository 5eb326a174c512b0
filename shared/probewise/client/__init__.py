"""A client for the HTTP API. It imports neither scikit-learn nor Celery."""

from probewise.client._client import Client
from probewise.client._shapes import Answer, Case, Event, ListedOrder, Order, OutcomeAnswer

__all__ = ["Answer", "Case", "Client", "Event", "ListedOrder", "Order", "OutcomeAnswer"]
