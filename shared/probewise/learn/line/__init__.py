"""Production lines, where a unit fails if a test limit is broken. See docs/limits-policy.md."""
