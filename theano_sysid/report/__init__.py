"""Scores, plots and the HTML report: see `evaluation`, `plots` and `page`."""

from ..data.folders import give_matplotlib_a_folder

give_matplotlib_a_folder()
