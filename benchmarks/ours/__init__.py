"""Our side of each case: tasks for a worker."""
