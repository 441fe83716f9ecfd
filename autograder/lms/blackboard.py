"""Blackboard Learn's assignment downloads and Grade Center exports."""

import re
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import override

from autograder.common.dates import parse_stated_time
from autograder.common.names import normalize_accents
from autograder.common.spreadsheet import CsvTable, get_cell
from autograder.gradebook.submissions import Submission
from autograder.lms.adapter import LmsAdapter
from autograder.lms.columns import ColumnQuery, find_grade_column, match_assignment_columns
from autograder.lms.filenames import FilenameMetadata, Submitter
from autograder.lms.grade_sheet import (
    GradeSheet,
    RosterMatch,
    RosterRow,
    find_columns,
    normalize_titles,
    parse_max_grade,
)

# The prefix is ASSIGNMENT_USERNAME. A .txt file without an original filename is a receipt.
FILENAME_PATTERN = re.compile(
    r"(?P<prefix>.+_.+?)_[^\W\d_]+_(?P<date>\d{4}-\d\d-\d\d)-(?P<time>\d\d-\d\d-\d\d)"
    r"(?:_(?P<file>.+)|\.txt)"
)
RECEIPT_PATTERN = re.compile(r"(?m)[^:\n]+: *(?P<name>.*?) *\((?P<username>[^()\n]+)\)\s*$")
COLUMN_PATTERN = re.compile(r"(?P<name>.*)\[[^][]*: *(?P<maximum>[\d.,]+)[^][]*\] *\|\d+")
# The first columns, in any language.
LAST_NAME_COLUMN, FIRST_NAME_COLUMN, USERNAME_COLUMN = range(3)


class BlackboardAdapter(LmsAdapter):
    name = "blackboard"
    grade_upload_menu = "Grade Center > Work Offline > Upload"

    @override
    def parse_filenames(self, names: Mapping[str, bytes], lab: str) -> dict[str, FilenameMetadata]:
        """A username may contain an underscore, so a receipt overrides the common prefix."""
        matches = list(filter(None, map(FILENAME_PATTERN.fullmatch, names)))
        prefixes = sorted({match["prefix"] for match in matches})
        assignment = _get_common_prefix(prefixes).rpartition("_")[0]
        submitters = {}
        for prefix in prefixes:
            username = prefix.removeprefix(f"{assignment}_")
            submitters[prefix] = Submitter(username, self.name, username, id_is_login=True)
        for match in matches:
            prefix = match["prefix"]
            receipt = RECEIPT_PATTERN.match(names[match[0]].decode("utf-8-sig", errors="replace"))
            if receipt and not match["file"] and prefix.endswith(f"_{receipt['username']}"):
                name, username = normalize_accents(receipt["name"]), receipt["username"]
                submitters[prefix] = Submitter(name, self.name, username, id_is_login=True)
        return {
            match[0]: FilenameMetadata(
                submitters[match["prefix"]],
                match["file"] or "",
                is_student_file=bool(match["file"]),
                submitted_at=parse_stated_time(
                    f"{match['date']} {match['time'].replace('-', ':')}"
                ),
            )
            for match in matches
        }

    @override
    def read_grade_sheet(self, table: CsvTable, query: ColumnQuery) -> GradeSheet | None:
        rows = table.skip_to_header(lambda row: match_assignment_columns(row, COLUMN_PATTERN))
        if not rows:
            return None
        header, titles = rows[0], normalize_titles(rows[0])
        username_column = titles.index("username") if "username" in titles else USERNAME_COLUMN
        name_columns = find_columns(titles, "first name", "last name")
        if not name_columns and username_column == USERNAME_COLUMN:
            name_columns = [FIRST_NAME_COLUMN, LAST_NAME_COLUMN]
        student_id_columns = [i for i, title in enumerate(titles) if title == "student id"]
        roster = [
            RosterRow(
                cells,
                username,
                " ".join(get_cell(cells, i) for i in name_columns or [username_column]),
                [username, *(get_cell(cells, i) for i in student_id_columns)],
            )
            for cells in rows[1:]
            if (username := get_cell(cells, username_column))
        ]
        assignments = match_assignment_columns(header, COLUMN_PATTERN)
        column = find_grade_column(query, header, assignments, roster)
        max_text = assignments[column]["maximum"]
        max_grade, decimal_separator = parse_max_grade(max_text, header[column])
        return GradeSheet(
            self.name, rows, roster, column, max_grade, decimal_separator, encoding="utf-8-sig"
        )

    @override
    def find_roster_rows(
        self, sheet: GradeSheet, submissions: Sequence[Submission]
    ) -> list[RosterMatch]:
        if sheet.lms_name != self.name:
            return [sheet.match_by_name(s.lms_id, s.name, *s.aliases) for s in submissions]
        return [_match_username(sheet, submission) for submission in submissions]


def _get_common_prefix(texts: list[str]) -> str:
    columns = takewhile(lambda chars: len(set(chars)) == 1, zip(*texts, strict=False))
    return "".join(chars[0] for chars in columns)


def _match_username(sheet: GradeSheet, submission: Submission) -> RosterMatch:
    match = sheet.match_by_id(submission.lms_id)
    if not match.rows:
        # Without receipts, a prefix shared by all usernames is parsed as part of the assignment.
        suffix, path = f"_{submission.lms_id.casefold()}", submission.origin_path.casefold()
        for username, rows in sheet.rows_by_id.items():
            if username.endswith(suffix) and username in path:
                match.rows |= rows
    return match
