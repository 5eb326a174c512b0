"""Which of two models is better, on live cases. docs/explanation/retraining.md gives the method."""
