"""Whether each stated confidence holds where the truth is known, and what it costs."""
