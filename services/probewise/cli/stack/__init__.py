"""The embedded stack: a real PostgreSQL and Redis, the API and workers, private to a folder."""
