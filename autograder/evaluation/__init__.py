"""Executes a repaired notebook as Jupyter would, and scores its tests outside the sandbox."""
