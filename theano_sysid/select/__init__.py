"""Folds, the search, the comparison of models, and what the data show before any is fitted."""
