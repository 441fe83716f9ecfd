"""Lists the LMS adapters, and detects which of them wrote a file."""

from collections.abc import Collection
from pathlib import Path

from autograder.common.spreadsheet import read_csv_table
from autograder.course import CourseError
from autograder.lms.adapter import LmsAdapter
from autograder.lms.blackboard import BlackboardAdapter
from autograder.lms.brightspace import BrightspaceAdapter
from autograder.lms.canvas import CanvasAdapter
from autograder.lms.columns import ColumnQuery
from autograder.lms.filenames import FilenameMetadata
from autograder.lms.grade_sheet import GradeSheet
from autograder.lms.moodle import MoodleAdapter

# By name, with the most specific grade sheet format first.
ADAPTERS: dict[str, LmsAdapter] = {
    adapter.name: adapter
    for adapter in (BrightspaceAdapter(), BlackboardAdapter(), CanvasAdapter(), MoodleAdapter())
}
# Their filenames are recognised at any depth of a download. Canvas's resemble ordinary names.
DISTINCTIVE_FILENAME_ADAPTERS = [ADAPTERS[name] for name in ("moodle", "brightspace", "blackboard")]


def read_grade_sheet(path: Path, query: ColumnQuery) -> GradeSheet:
    """Return the grade sheet in `path`, detecting which LMS wrote it."""
    table = read_csv_table(path)
    for adapter in ADAPTERS.values():
        if sheet := adapter.read_grade_sheet(table, query):
            return sheet
    raise CourseError(
        f"{path.name} is neither a Moodle grading worksheet (with rows such as 'Participant 12') "
        "nor a gradebook from Canvas (with the columns Student and ID), Blackboard (with "
        "'[Total Pts: …]') or Brightspace (with an End-of-Line Indicator)."
    )


def parse_top_level_names(
    names: Collection[str],
    submission_names: Collection[str],
    known_names: Collection[str],
    lab: str,
) -> dict[str, FilenameMetadata]:
    """Return the combined result of every adapter's `parse_top_level_names`."""
    metadata: dict[str, FilenameMetadata] = {}
    for adapter in ADAPTERS.values():
        metadata |= adapter.parse_top_level_names(names, submission_names, known_names, lab)
    return metadata
