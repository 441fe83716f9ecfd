# Overrides the `course` fixture with a small course that runs no student code.
from lms_fixtures import small_course  # noqa: F401
