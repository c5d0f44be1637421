"""System identification with recurrent networks compiled from Aesara graphs."""
