"""Test error on public records, beside peers on the same cores."""
