"""Grades one notebook (`pipeline`), a class (`batch`), or from nbgrader (`preprocessors`)."""
