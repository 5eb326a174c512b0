"""Settings, limits and logging."""
