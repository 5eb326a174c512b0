"""What cases add to the figures behind the metrics and the reports."""
