"""PostgreSQL: the tables, and one named function for each query. No SQL lives elsewhere."""
