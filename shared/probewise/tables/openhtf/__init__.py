"""Reads OpenHTF's JSON test records. See docs/reference/test-records.md."""
