"""Tunes a model to a maximum miss rate, and gathers the evidence that it keeps it."""
