"""Alembic migrations. `probewise migrate` runs them."""
