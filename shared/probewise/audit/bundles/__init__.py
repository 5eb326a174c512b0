"""Exports histories as a folder that can be verified without a database."""
