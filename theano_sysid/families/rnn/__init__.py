"""The paper's network: its training, its pretraining, and its family."""
