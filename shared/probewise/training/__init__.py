"""Turns a table of past cases into a model. Start at `trainer.py`."""
