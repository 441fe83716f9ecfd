"""A grade sheet from any LMS: its students, and the one column to fill."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from autograder.common.names import NameIndex, normalize_text
from autograder.common.spreadsheet import parse_number, to_csv
from autograder.course import CourseError


@dataclass(eq=False)
class RosterRow:
    """One student's row in a grade sheet."""

    cells: list[str]  # the same list object as in `GradeSheet.rows`
    lms_id: str
    name: str  # empty under anonymous grading
    identifiers: list[str]  # email address, login, group and so on
    # Times are naive if the sheet states no zone.
    submitted_at: datetime | None = None  # of the student's last upload
    due_at: datetime | None = None  # including an override or extension
    unreadable_due_date: str = ""  # the text, if it is not certain which time it means
    is_locked: bool = False  # the LMS ignores an uploaded grade

    @property
    def email(self) -> str:
        return next((text for text in self.identifiers if re.fullmatch(r"\S+@\S+", text)), "")

    @property
    def label(self) -> str:
        return f"{self.name} ({self.lms_id})" if self.name else f"participant {self.lms_id}"


@dataclass
class RosterMatch:
    """The rows of a grade sheet that one submission matches."""

    rows: set[RosterRow]
    candidates: list[str] = field(default_factory=list)  # labels; ambiguous if there are several
    is_group: bool = False
    has_name_mismatch: bool = False  # `rows` have the submission's id but another name


@dataclass
class GradeSheet:
    lms_name: str
    rows: list[list[str]]  # the header first
    roster: list[RosterRow]
    grade_column: int
    max_grade: float
    decimal_separator: str = "."
    separator: str = ","
    encoding: str = "utf-8"
    upload_columns: list[int] | None = None  # None if the LMS accepts every column

    @property
    def header(self) -> list[str]:
        return self.rows[0]

    @cached_property
    def rows_by_id(self) -> defaultdict[str, set[RosterRow]]:
        """The keys are case-folded."""
        rows = defaultdict(set)
        for row in self.roster:
            rows[row.lms_id.casefold()].add(row)
        return rows

    @cached_property
    def rows_by_identifier(self) -> defaultdict[str, set[RosterRow]]:
        """The keys are normalised. An email address is also indexed by its local part."""
        rows = defaultdict(set)
        for row in self.roster:
            for identifier in filter(None, row.identifiers):
                rows[normalize_text(identifier)].add(row)
                rows[normalize_text(identifier.partition("@")[0])].add(row)
        return rows

    @cached_property
    def name_index(self) -> NameIndex[RosterRow]:
        index = NameIndex[RosterRow]()
        for row in self.roster:
            index.add(row, row.name, suffix=row.lms_id)  # also matches an id such as Ada_Test_12
        return index

    def match_by_id(self, lms_id: str) -> RosterMatch:
        return RosterMatch(set(self.rows_by_id[lms_id.casefold()]))

    def match_by_name(self, *queries: str) -> RosterMatch:
        """Return the match of the first of `queries` that is a name, login or email address."""
        for query in queries:
            rows = self.rows_by_identifier[normalize_text(query)]
            if rows := rows | self.name_index.find_matches(query):
                return make_individual_match(rows)
        return RosterMatch(set())

    def to_bytes(self) -> bytes:
        rows = self.rows
        if self.upload_columns:
            rows = [[row[i] if i < len(row) else "" for i in self.upload_columns] for row in rows]
        return to_csv(rows, self.separator, self.encoding)


def make_individual_match(rows: set[RosterRow]) -> RosterMatch:
    """Return a match for one person, which is ambiguous if there are several `rows`."""
    return RosterMatch(rows, sorted(row.label for row in rows))


def find_columns(titles: list[str], *names: str) -> list[int]:
    """Return the index in `titles` of each of `names` that is present."""
    return [titles.index(name) for name in names if name in titles]


def normalize_titles(header: Iterable[str]) -> list[str]:
    return [normalize_text(title) for title in header]


def parse_max_grade(text: str, column_title: str) -> tuple[float, str]:
    """Return the maximum grade in `text` and the decimal separator that it uses."""
    max_grade = parse_number(text)
    if max_grade is None or max_grade <= 0:
        raise CourseError(
            f"Invalid maximum grade for {column_title}: expected a number > 0, got {text!r}. "
            "Set the assignment's points in the LMS."
        )
    if re.fullmatch(r"[1-9][.,]\d{3}", text):
        raise CourseError(
            f"The maximum grade {text} of {column_title} can be read two ways. "
            "Write it without a thousands separator, and with at most two decimals."
        )
    return max_grade, "," if re.search(r",\d+$", text) else "."
