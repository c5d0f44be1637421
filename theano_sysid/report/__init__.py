"""Scores, plots and the HTML report: see `evaluation`, `plots` and `page`."""
