"""The planners of models that earlier releases trained. Stored histories replay with them."""
