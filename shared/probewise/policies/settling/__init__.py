"""Policies that order tests until no result could change a linear classifier's label."""
