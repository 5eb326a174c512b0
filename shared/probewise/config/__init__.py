"""Settings, caps and logging."""
