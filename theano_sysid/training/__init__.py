"""Windows, schedules, pretraining and the loops of the optimisers, on whitened records."""
