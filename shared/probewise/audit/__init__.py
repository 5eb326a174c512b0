"""Tamper evidence: sealing, verifying, replaying and exporting. docs/audit.md has the formats."""
