"""Figures 1 to 12 and the figure of a sweep, drawn with Matplotlib alone."""
