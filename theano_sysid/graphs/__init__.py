"""The mathematics of every model, loss and update rule, as Aesara graphs. Knows no back end.

A signal is a matrix with one row for each unit and one column for each window of a batch.
"""
