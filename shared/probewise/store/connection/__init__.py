"""Opens, keeps and prepares connections to PostgreSQL. The queries are one level up."""
