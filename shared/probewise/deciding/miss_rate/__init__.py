"""A stated limit on misses: tuning a policy to it, the evidence for it, and its watch.

docs/explanation/miss-rate.md gives the methods.
"""
