"""Signs checkpoints over the histories, so that a later change to them shows."""
