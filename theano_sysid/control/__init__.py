"""Fitted models at work: model predictive control, and export to C or NumPy."""
