"""Which of two models or practices is better, on live cases, however often that is asked."""
