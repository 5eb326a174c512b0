"""Builds a training table from the cases that the service has handled."""
