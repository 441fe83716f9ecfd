"""Runs nbgrader's `generate_assignment` in a staging directory, and reports why it failed."""

import logging
import sys
from pathlib import Path

from nbgrader.converters import GenerateAssignment, NbGraderException
from nbgrader.coursedir import CourseDirectory
from nbgrader.preprocessors import InstantiateTests
from traitlets.config import Config

from autograder.common.files import write_files
from autograder.course import Course, CourseError
from autograder.gradebook.database import create_gradebook

CODE_STUB = {"python": "raise NotImplementedError  # replace this line with your code"}


class _ExceptionRecorder(logging.Handler):
    """Records the first logged exception, since nbgrader then raises one without the details."""

    cause: BaseException | None = None

    def emit(self, record: logging.LogRecord) -> None:
        self.cause = self.cause or sys.exception()


def _skip_hook(**_: object) -> None:
    """Replace a hook of the course, which would modify the course's real gradebook."""


def get_autotests_filename(config: Config) -> str:
    return str(InstantiateTests(config=config).autotest_filename)


def copy_autotests(source: Course, destination: Course, config: Config) -> None:
    """Copy the AUTOTEST templates in the root of `source`, if it has any, to `destination`."""
    filename = get_autotests_filename(config)
    if (source.root / filename).is_file():
        write_files(destination.root, {filename: (source.root / filename).read_bytes()})


def generate_assignment(staging_course: Course, lab: str, config: Config) -> Path:
    """Release `lab` in `staging_course` and its gradebook. Return the student notebook's path."""
    recorder = _ExceptionRecorder()
    logger = logging.Logger(__name__, logging.ERROR)
    logger.addHandler(recorder)
    create_gradebook(staging_course)
    course_directory = CourseDirectory(
        config=config,
        root=str(staging_course.root),
        db_url=staging_course.gradebook_url,
        assignment_id=lab,
    )
    converter = GenerateAssignment(
        course_directory,
        config=config,
        log=logger,
        pre_convert_hook=_skip_hook,
        post_convert_hook=_skip_hook,
    )
    try:
        converter.start()
    except NbGraderException as error:
        cause = str(recorder.cause or error).strip().split("\n\n")[0]
        raise CourseError(f"nbgrader cannot release source/{lab}/{lab}.ipynb: {cause}") from error
    release_path = staging_course.get_release_path(lab)
    # nbgrader copies a lab's own templates, which show how its hidden tests are built.
    release_path.with_name(Path(get_autotests_filename(config)).name).unlink(missing_ok=True)
    return release_path
