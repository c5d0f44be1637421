"""The study of the paper: its settings, runs, tables, figures and report."""
