"""The model for large tables: mixtures and neural networks, blended, with a greedy planner."""
