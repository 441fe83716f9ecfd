"""Brightspace's assignment downloads and grade exports."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import override

from autograder.common.dates import DATE_LOCALES, parse_stated_time
from autograder.common.names import normalize_accents, normalize_text
from autograder.common.spreadsheet import CsvTable, get_cell
from autograder.course import CourseError
from autograder.gradebook.submissions import Submission
from autograder.lms.adapter import LmsAdapter
from autograder.lms.columns import ColumnQuery, find_grade_column, match_assignment_columns
from autograder.lms.filenames import FilenameMetadata, Submitter
from autograder.lms.grade_sheet import (
    GradeSheet,
    RosterMatch,
    RosterRow,
    find_columns,
    make_individual_match,
    normalize_titles,
    parse_max_grade,
)

# Some sites put a login before the name, and no space after it.
FILENAME_PATTERN = re.compile(
    r"(?P<id>\d+)-\d+ - (?:(?P<login>\S*\d\S*|[a-z]\S*) - (?![^-]*\d{4}[ ,]+\d|\d))?"
    r"(?P<name>.+?) ?- (?P<date>[^-]*?\d{4}|\d{4}-\d\d-\d\d)[ ,]+"
    r"(?P<hour>\d\d?)[_:.]?(?P<minute>\d\d)\s?(?P<meridiem>[AaPp][Mm])?(?: - (?P<file>.+))?"
)
COLUMN_PATTERN = re.compile(
    r"(?i)(?P<name>.*) Points Grade(?: *<.*MaxPoints:(?P<maximum>[\d.,]+).*>)?"
)
END_OF_LINE_TITLE = "end of line indicator"


class BrightspaceAdapter(LmsAdapter):
    name = "brightspace"
    grade_upload_menu = "Grades > Enter Grades > Import"

    @override
    def parse_filenames(self, names: Mapping[str, bytes], lab: str) -> dict[str, FilenameMetadata]:
        return {
            match[0]: FilenameMetadata(
                Submitter(normalize_accents(match["name"]), self.name, match["id"]),
                match["file"] or "",
                submitted_at=_parse_submission_time(match),
            )
            for match in filter(None, map(FILENAME_PATTERN.fullmatch, names))
        }

    @override
    def read_grade_sheet(self, table: CsvTable, query: ColumnQuery) -> GradeSheet | None:
        rows = table.skip_to_header(lambda row: END_OF_LINE_TITLE in normalize_titles(row))
        if not rows:
            return None
        header, titles = rows[0], normalize_titles(rows[0])
        key_columns = find_columns(titles, "orgdefinedid", "username")
        if not key_columns:
            raise CourseError(
                "The gradebook has neither an OrgDefinedId nor a Username column. Export it again."
            )
        identifier_columns = [*key_columns, *find_columns(titles, "email")]
        name_columns = find_columns(titles, "first name", "last name")
        roster = []
        for cells in rows[1:]:
            identifiers = [get_cell(cells, i).lstrip("#") for i in identifier_columns]
            if lms_id := next(filter(None, identifiers), ""):
                name = " ".join(get_cell(cells, i) for i in name_columns)
                roster.append(RosterRow(cells, lms_id, name, identifiers))
        assignments = match_assignment_columns(header, COLUMN_PATTERN)
        column = find_grade_column(query, header, assignments, roster)
        max_text = assignments[column]["maximum"] or ""
        max_grade, decimal_separator = parse_max_grade(max_text, header[column])
        return GradeSheet(
            self.name,
            [header, *(row.cells for row in roster)],
            roster,
            column,
            max_grade,
            decimal_separator,
            upload_columns=[*sorted(key_columns), column, titles.index(END_OF_LINE_TITLE)],
        )

    @override
    def find_roster_rows(
        self, sheet: GradeSheet, submissions: Sequence[Submission]
    ) -> list[RosterMatch]:
        """The ids in a download do not occur in Brightspace's sheets, so match by name."""
        return [
            _match_login_and_name(sheet, s.name)
            or sheet.match_by_name(*_parse_logins(s), s.name, *s.aliases)
            for s in submissions
        ]


def _parse_logins(submission: Submission) -> list[str]:
    """Return the login in the download path of `submission`, if it has one."""
    matches = map(FILENAME_PATTERN.fullmatch, submission.origin_path.split("/"))
    return [match["login"] for match in matches if match and match["login"]][:1]


def _parse_submission_time(match: re.Match[str]) -> datetime | None:
    date = match["date"] if match["date"][:4].isdigit() else normalize_text(match["date"])
    clock = f"{match['hour']}:{match['minute']} {match['meridiem'] or ''}"
    return parse_stated_time(f"{date} {clock}", DATE_LOCALES)


def _match_login_and_name(sheet: GradeSheet, directory_name: str) -> RosterMatch | None:
    """Return the match if `directory_name` has the form "username First Last"."""
    login, _, name = directory_name.partition(" ")
    rows = {
        row
        for row in sheet.rows_by_identifier[normalize_text(login)]
        if not row.name or row in sheet.name_index.find_matches(name)
    }
    return make_individual_match(rows) if rows else None
