"""The interface that each learning management system implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from autograder.common.files import Files
from autograder.common.spreadsheet import CsvTable
from autograder.gradebook.submissions import Submission
from autograder.lms.columns import ColumnQuery
from autograder.lms.filenames import FilenameMetadata
from autograder.lms.grade_sheet import GradeSheet, RosterMatch, RosterRow


@dataclass(frozen=True)
class FeedbackDelivery:
    """One student's feedback, and what an LMS needs to route it."""

    lab: str
    recipient: RosterRow
    submission: Submission
    html: bytes
    render_notebook: Callable[[], bytes]  # returns the same feedback as a notebook
    is_group_assignment: bool


@dataclass(frozen=True)
class ExportPaths:
    """The files that the instructor uploads or distributes."""

    grade_sheet: Path
    feedback_zip: Path | None  # None if the LMS can deliver no feedback file
    feedback_directory: Path


class LmsAdapter(ABC):
    """Reads one LMS's downloads and grade sheets, and builds its uploads."""

    name: ClassVar[str]  # stored as `Submission.lms_name`
    grade_upload_menu: ClassVar[str]
    feedback_upload_menu: ClassVar[str] = ""
    has_stable_user_ids: ClassVar[bool] = True  # a student has the same id in every assignment
    clamps_scores: ClassVar[bool] = False  # a grade above the maximum must be reduced to it
    applies_late_penalty: ClassVar[bool] = False  # to submissions that it flagged as late
    names_one_group_member: ClassVar[bool] = False  # a group's file has one member's user id

    @property
    def display_name(self) -> str:
        return self.name.title()

    @abstractmethod
    def parse_filenames(self, names: Mapping[str, bytes], lab: str) -> dict[str, FilenameMetadata]:
        """Return the metadata of each of `names` that has this LMS's format.

        `names` maps a file or directory name to the file's first bytes if it is a .txt file.
        """

    def parse_top_level_names(
        self,
        names: Collection[str],
        submission_names: Collection[str],
        known_names: Collection[str],
        lab: str,
    ) -> dict[str, FilenameMetadata]:
        """Return the metadata of this LMS's entries in a directory that may also have plain files.

        `names` are the directory's entries, `submission_names` those that contain a notebook, and
        `known_names` those that are certainly students' names.
        """
        return {}

    @abstractmethod
    def read_grade_sheet(self, table: CsvTable, query: ColumnQuery) -> GradeSheet | None:
        """Return `table` as a grade sheet, or `None` if it does not have this LMS's format."""

    @abstractmethod
    def find_roster_rows(
        self, sheet: GradeSheet, submissions: Sequence[Submission]
    ) -> list[RosterMatch]:
        """Return a match for each of this LMS's `submissions`. `sheet` may be from any LMS."""

    def build_feedback_files(self, delivery: FeedbackDelivery) -> Files:
        """Return the feedback zip's entries for `delivery`, or {} if it cannot be uploaded."""
        return {}

    def get_upload_instructions(
        self, sheet: GradeSheet, submissions: Mapping[RosterRow, Submission], paths: ExportPaths
    ) -> list[str]:
        """Return the lines that tell the instructor where to upload `paths`."""
        lines = [
            f"Next, in {self.display_name}:",
            f"  {self.grade_upload_menu}: {paths.grade_sheet}",
            *(f"    {setting}" for setting in self.get_upload_settings(sheet, submissions)),
        ]
        if paths.feedback_zip:
            return [*lines, f"  {self.feedback_upload_menu}: {paths.feedback_zip}"]
        return [*lines, f"  Hand back the pages in {paths.feedback_directory} yourself."]

    def get_upload_settings(
        self, sheet: GradeSheet, submissions: Mapping[RosterRow, Submission]
    ) -> list[str]:
        """Return the options to select in the LMS's upload form for `sheet`."""
        return []
