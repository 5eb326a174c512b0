"""Production lines, where a unit fails if a test limit is broken. See docs/explanation/spec-limits.md."""
