"""The statistical models under the policies. Fitting needs scikit-learn; using them does not."""
