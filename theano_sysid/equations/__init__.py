"""The user's own equations: how they are stated and traced, and their fitted parameters."""
