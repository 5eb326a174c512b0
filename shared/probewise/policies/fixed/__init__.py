"""Policies that order the same tests for every case."""
