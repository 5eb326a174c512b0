"""The planner for few tests: it works out the ways of running them, one after another."""
