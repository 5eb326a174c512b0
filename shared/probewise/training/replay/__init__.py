"""Replays past cases, to estimate what a model or the past practice costs."""
