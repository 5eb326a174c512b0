"""Production lines, where a unit fails if a test limit is broken. See docs/test-limits.md."""
