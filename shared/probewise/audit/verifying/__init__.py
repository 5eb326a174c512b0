"""Checks histories, their seals and the rows that follow from them. Start at `verify.py`."""
