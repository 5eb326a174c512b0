"""A model's flow chart in other forms: a picture, a file to edit, and rules for other systems."""
