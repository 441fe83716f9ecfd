"""All course content: one directory for each lab, and `shared/` for what several labs use.

A directory `labN_name/` holds `notebook.py`, the lab's py:percent source, which is never imported,
and one module for each exercise family. Both are discovered, so a new lab needs no registration.
"""

from autograder.labs.registry import EXERCISES, LABS, LABS_DIRECTORY, load_course_exercises

__all__ = ["EXERCISES", "LABS", "LABS_DIRECTORY", "load_course_exercises"]
