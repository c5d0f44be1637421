"""Records, their whitening, and the files that they come from."""
