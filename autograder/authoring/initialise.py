"""`optlab init`: creates a course directory, and leaves no partial course after a failure."""

import shutil
from pathlib import Path

from autograder.authoring.generate import CODE_STUB, copy_autotests
from autograder.authoring.releases import release_course
from autograder.authoring.sources import write_sources
from autograder.common.files import read_files, write_files
from autograder.course import Course, CourseError
from autograder.gradebook.sync import open_gradebook

CONFIG_TEMPLATE = f"""\
# Settings for nbgrader and for optlab. Add your own at the end.
from pathlib import Path

from autograder.grading.preprocessors import configure

c = get_config()  # noqa: F821
c.CourseDirectory.root = str(Path(__file__).resolve().parent)
c.CourseDirectory.course_id = "default_course"
c.ClearSolutions.code_stub = {CODE_STUB!r}

# Repairs each submission and runs it confined, from formgrader and `nbgrader autograde` too.
configure(c, Path(c.CourseDirectory.root))
"""


def init_course(directory: Path | str, previous_course: Course | None = None) -> Course:
    """Create a course in `directory`, which must be new or empty, and return it.

    It gets the shipped labs, or the labs, exercises, settings and rubrics of `previous_course`.
    """
    course = Course(Path(directory).resolve())
    if course.config_path.exists():
        raise CourseError(
            f"{directory} is already a course, and init never overwrites one. "
            f"To rebuild its hand-outs, run `optlab release --course {directory}`."
        )
    # After a killed run, an incomplete build is restarted, and a complete one is moved into place.
    incomplete_build, complete_build = course.root / ".init-building", course.root / ".init-built"
    if not complete_build.exists():
        # Hidden files, such as .git, cannot conflict with the course's files.
        if course.root.is_file() or any(course.root.glob("[!.]*")):
            raise CourseError(f"{directory} is in use. Specify a new or empty directory.")
        created_directory = incomplete_build if course.root.exists() else course.root
        try:
            shutil.rmtree(incomplete_build, ignore_errors=True)
            _build_course(Course(incomplete_build), previous_course)
            incomplete_build.rename(complete_build)
        except BaseException:
            shutil.rmtree(created_directory, ignore_errors=True)
            raise
    # The configuration file is moved last, since it is what identifies a directory as a course.
    paths = complete_build.glob("[!.]*")
    for path in sorted(paths, key=lambda path: path.name == course.config_path.name):
        path.rename(course.root / path.name)
    shutil.rmtree(complete_build)
    return course


def _build_course(staging: Course, previous: Course | None) -> None:
    if previous is None:
        write_sources(staging.root / "source")
        staging.config_path.write_text(CONFIG_TEMPLATE, "utf-8")
        release_course(staging, skip_verification=True)
        return
    write_files(staging.root / "source", read_files(previous.root / "source", exclude=(".*",)))
    for script in previous.root.glob("*.py"):  # the settings, exercises.py and what they import
        shutil.copyfile(script, staging.root / script.name)
    copy_autotests(previous, staging, previous.load_config())
    release_course(staging)
    for lab in staging.labs:
        with open_gradebook(previous, lab) as old, open_gradebook(staging, lab) as new:
            for name in ("rubrics", "guides"):
                new.repository.set_setting(name, old.repository.get_setting(name, {}))
