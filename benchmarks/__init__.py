"""Measurements against other packages. Run from the root of a checkout."""
