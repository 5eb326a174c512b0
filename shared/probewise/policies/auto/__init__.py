"""The default policy's models and planners.

Equation numbers are those of docs/explanation/auto.md.
"""
