"""Moves the public cases and the credit policy of an older course out of its copy of the kit.

The copy is archived, since the grader and new hand-outs use the installed library.
"""

import json
import shutil
from pathlib import Path

from filelock import FileLock

from autograder.common.files import Files, read_files, replace_directory, write_atomically
from autograder.course import Course, CourseError
from labsolvers.checking.policy import POLICY_FILENAME
lazy from autograder.migrations.case_format_1 import convert_case_files

ALL_OR_NOTHING_POLICY = b'{"cost_share": 0.0, "safeguard_share": 0.0, "slip_share": 0.0}'
ALL_OR_NOTHING_SETTING = """
# This course was made with version 0.1.0, which gave no partial credit.
c.Check.partial_credit = False
"""


def get_archived_kit(course: Course) -> Path:
    return course.root / "archive" / "kit"


def get_archived_cases(course: Course) -> Path:
    """Return the directory that keeps hidden cases in format 1."""
    return course.root / "archive" / "cases"


def migrate_cases(course: Course) -> None:
    """Create the public cases directory if it is missing. An interrupted run can be repeated."""
    if course.public_cases_directory.is_dir():
        return
    with FileLock(course.root / ".migration.lock"):
        kit_directory = _find_kit(course)
        if course.public_cases_directory.is_dir() or kit_directory is None:
            return
        checking_directory = kit_directory / "labsolvers" / "checking"
        public_files = read_files(checking_directory / "public", exclude=(".*",))
        if old_public_files := _select_format_1(checking_directory / "public"):
            public_files |= _migrate_format_1(course, old_public_files)
        elif (policy_path := checking_directory / "policy.json").is_file():
            public_files[POLICY_FILENAME] = policy_path.read_bytes()
        public_files.setdefault(POLICY_FILENAME, b"{}")

        if kit_directory == course.root / "kit":
            get_archived_kit(course).parent.mkdir(exist_ok=True)
            shutil.move(kit_directory, get_archived_kit(course))
        replace_directory(course.public_cases_directory, public_files)  # completes the migration


def _find_kit(course: Course) -> Path | None:
    """Return a directory that holds the course's `labsolvers`. Each released lab has a copy."""
    releases = [course.get_release_path(lab).parent for lab in course.labs]
    candidates = [course.root / "kit", *releases, get_archived_kit(course)]
    return next(
        (path for path in candidates if (path / "labsolvers/checking/public").is_dir()), None
    )


def _select_format_1(cases_directory: Path) -> Files:
    selected = {}
    for path in sorted(cases_directory.glob("[!.]*.json")):
        try:
            if json.loads(path.read_bytes()).get("version") == 1:
                selected[path.name] = path.read_bytes()
        except ValueError as error:
            raise CourseError(
                f"Invalid JSON in {path}: {error}. Restore it from a backup."
            ) from error
    return selected


def _migrate_format_1(course: Course, old_public_files: Files) -> Files:
    """Convert the hidden cases in place, and return the converted public cases with the policy."""
    old_hidden_files = _select_format_1(course.cases_directory)
    public_files, hidden_files = convert_case_files(course, old_public_files, old_hidden_files)
    for name, data in hidden_files.items():
        write_atomically(get_archived_cases(course) / name, old_hidden_files[name])
        write_atomically(course.cases_directory / name, data)
    config = course.config_path.read_bytes()
    if ALL_OR_NOTHING_SETTING.encode() not in config:
        write_atomically(course.config_path, config + ALL_OR_NOTHING_SETTING.encode())
    return public_files | {POLICY_FILENAME: ALL_OR_NOTHING_POLICY}
