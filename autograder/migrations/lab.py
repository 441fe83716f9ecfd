"""Runs, in order, each migration that a lab needs."""

from autograder.course import Course
from autograder.gradebook.sync import open_gradebook
from autograder.migrations.cases import migrate_cases
from autograder.migrations.gradebook_format_1 import migrate_grades
from autograder.migrations.grading_inputs import migrate_grading_inputs_keys


def migrate_lab(course: Course, lab: str) -> None:
    """Bring the stored data of `lab` to the current format. Does nothing if it is up to date."""
    course.require_lab(lab)
    with open_gradebook(course, lab) as session:  # rejects a newer format before any change
        version = session.repository.get_setting("version", 1)
    migrate_cases(course)
    if version < 2:
        migrate_grades(course, lab)
    if version < 3:
        migrate_grading_inputs_keys(course, lab)
