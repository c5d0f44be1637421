"""One module for each group of cases. `CASES` maps a name to a function that yields rows."""
