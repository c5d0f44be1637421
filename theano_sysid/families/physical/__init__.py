"""Models from the user's own equations."""
