"""Which of two models is better, on live cases. docs/retraining.md gives the method."""
