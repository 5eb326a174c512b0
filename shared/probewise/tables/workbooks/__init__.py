"""Reads workbooks as their users see them."""
