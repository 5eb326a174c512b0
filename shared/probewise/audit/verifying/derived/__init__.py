"""Rebuilds from the events what the other tables hold, and compares."""
