"""The other side of each case: tasks for a worker, most in the environment of the peers."""
