"""A linear model plus a tanh network."""
