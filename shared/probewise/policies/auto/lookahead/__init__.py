"""The planner for small tables: it looks a few tests ahead on the mixture."""
