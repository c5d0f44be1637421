"""The study of the paper: its settings, runs, tables, figures and report."""

from theano_sysid.data.folders import give_matplotlib_a_folder

give_matplotlib_a_folder()
