"""Reads STDF V4, the binary log of semiconductor testers. See docs/reference/test-records.md."""
