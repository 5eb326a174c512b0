"""What a model would have done with cases that followed today's practice."""
