"""A stated limit on misses: tuning a policy to it, the evidence for it, and its watch.

docs/limits.md gives the methods.
"""
