"""Aesara graph -> small typed program -> CPU, CUDA, C and NumPy printers. Knows no model."""
