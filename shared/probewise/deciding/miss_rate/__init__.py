"""A maximum miss rate: tuning a policy to it, the evidence for it, and its monitor.

docs/explanation/miss-rate.md gives the methods.
"""
