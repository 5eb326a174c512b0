"""The public name for reading a table of past cases."""

from probewise.tables.table import read_table

__all__ = ["read_table"]
