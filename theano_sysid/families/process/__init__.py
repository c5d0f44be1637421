"""Gains, time constants and dead times."""
