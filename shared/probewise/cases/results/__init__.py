"""What one result does to its case: it is classified, takes effect, and is charged."""
