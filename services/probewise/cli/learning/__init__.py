"""`probewise train`, `evaluate` and `retrain`."""
