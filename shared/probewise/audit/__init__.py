"""Tamper evidence: sealing, verifying, replaying and exporting.

docs/reference/formats.md has the formats.
"""
