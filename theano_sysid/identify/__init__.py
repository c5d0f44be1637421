"""From a dataset to a fitted model: the choice of model, its use, and its file."""
