"""The fitted model: running it, its intervals and its file. Nothing here fits."""
