"""Production lines, where a unit fails if a spec limit is broken.

See docs/explanation/spec-limits.md.
"""
