"""Reads OpenHTF's JSON test records. See docs/test-records.md."""
