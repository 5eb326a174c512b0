"""Decides cases with a trained model. It needs NumPy, and no library for fitting."""
