"""The methods of choosing tests, their registry, and the model file that stores a trained one."""
