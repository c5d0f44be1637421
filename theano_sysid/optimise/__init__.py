"""Windows, losses, Levenberg–Marquardt and the observer. Knows no model family."""
