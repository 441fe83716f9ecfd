"""Builds a course from the lab sources: `optlab init`, `optlab release` and `optlab site`."""

from autograder.authoring.handouts import write_handouts
from autograder.authoring.initialise import init_course
from autograder.authoring.releases import release_course

__all__ = ["init_course", "release_course", "write_handouts"]
