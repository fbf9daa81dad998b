"""The races, by topic. Each module has `RACES`, and `RECIPES` for the files that they need.

In a command, `job NAME` runs a function of jobs.py, and `job MODULE.NAME` one of a module here.
"""
