"""A tester's datalogs, in STDF or as CSV: reading them as past cases, and as results to post."""
