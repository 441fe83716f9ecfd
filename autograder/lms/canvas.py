"""Canvas's submission downloads, gradebook exports and re-upload zips."""

import math
import re
import statistics
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import override

from autograder.common.files import Files, build_zip
from autograder.common.names import (
    GROUP_WORDS,
    is_same_name,
    normalize_accents,
    split_words,
    strip_non_ascii,
)
from autograder.common.spreadsheet import CsvTable, get_cell
from autograder.course import CourseError
from autograder.gradebook.submissions import Submission
from autograder.lms.adapter import FeedbackDelivery, LmsAdapter
from autograder.lms.columns import ColumnQuery, find_grade_column, match_assignment_columns
from autograder.lms.filenames import MAX_DRAFTS, FilenameMetadata, Submitter
from autograder.lms.grade_sheet import (
    GradeSheet,
    RosterMatch,
    RosterRow,
    normalize_titles,
    parse_max_grade,
)

# The part of a filename after the submitter's name.
FILENAME_SUFFIX_PATTERN = re.compile(
    r"(?P<late>(?:LATE|late)_)?(?P<id>[1-9]\d*|anon_[A-Za-z0-9]+)"
    r"_(?:(?P<attachment>[1-9]\d*)_(?P<file>.+)|(?:text|link)\.html)"
)
QUIZ_FILENAME_PATTERN = re.compile(
    r"(?P<name>[-\w]*?)(?P<id>[1-9]\d*)_question_\d+_(?P<attachment>[1-9]\d*)_(?P<file>.+)"
)
ANONYMOUS_NAME = "anonymous"  # for a filename that starts with the id
YEARS = range(2000, 2100)
MAX_DISTINCT_YEARS = 2  # more numbers than this in `YEARS` are attachment ids
COLUMN_PATTERN = re.compile(r"(?P<name>.*)\(\d+\)")  # "Lab 2 (345)"
NAME_TITLES = ("student", "lastname", "firstname")


class CanvasAdapter(LmsAdapter):
    name = "canvas"
    grade_upload_menu = "Grades > Import"
    feedback_upload_menu = "the assignment > Re-Upload Submissions"
    applies_late_penalty = True
    names_one_group_member = True

    @override
    def parse_filenames(self, names: Mapping[str, bytes], lab: str) -> dict[str, FilenameMetadata]:
        """A group name may end with a number and a filename may start with one.

        Attachment ids in one assignment have similar magnitudes, which resolves that ambiguity.
        """
        parses_by_name = {
            name: parses for name in names if (parses := list(self._iter_parses(name, lab)))
        }
        certain_ids = [p[0].attachment_id for p in parses_by_name.values() if len(p) == 1]
        median_id = statistics.median(filter(None, certain_ids)) if any(certain_ids) else 0

        def get_implausibility(metadata: FilenameMetadata) -> float:
            if median_id:
                return abs(math.log((metadata.attachment_id or median_id) / median_id))
            is_unnumbered_group = metadata.submitter.name.casefold() in GROUP_WORDS
            return float(is_unnumbered_group or len(metadata.submitter.lms_id) == 1)

        return {name: min(p, key=get_implausibility) for name, p in parses_by_name.items()}

    def _iter_parses(self, filename: str, lab: str) -> Iterator[FilenameMetadata]:
        """Yield the first parse of `filename`, and a second if one starts one number later."""
        if quiz := QUIZ_FILENAME_PATTERN.fullmatch(filename):
            submitter = Submitter(quiz["name"].strip("_") or ANONYMOUS_NAME, self.name, quiz["id"])
            yield FilenameMetadata(submitter, quiz["file"], attachment_id=int(quiz["attachment"]))
            return
        first = None
        for start in [0, *(underscore.end() for underscore in re.finditer("_", filename))]:
            match = FILENAME_SUFFIX_PATTERN.fullmatch(filename, start)
            if not match or (first and (start != first.end("id") + 1 or not first["id"].isdigit())):
                continue
            if first and first["late"]:
                return
            submitter_name = filename[: max(start - 1, 0)]
            if submitter_name.lower() in ("lab", lab):  # lab_2_1234_ada.ipynb is a plain file
                return
            yield FilenameMetadata(
                Submitter(
                    normalize_accents(submitter_name or ANONYMOUS_NAME), self.name, match["id"]
                ),
                match["file"] or "",
                is_student_file=bool(match["file"]),
                is_late=bool(match["late"]),
                attachment_id=int(match["attachment"] or 0),
            )
            first = first or match

    @override
    def parse_top_level_names(
        self,
        names: Collection[str],
        submission_names: Collection[str],
        known_names: Collection[str],
        lab: str,
    ) -> dict[str, FilenameMetadata]:
        """Return {} unless the numbers look like user ids, not like dates or exercise numbers."""
        metadata = self.parse_filenames(dict.fromkeys(names, b""), lab)
        years = {fields.attachment_id for fields in metadata.values()}.intersection(YEARS)
        if len(years) <= MAX_DISTINCT_YEARS:  # ada_35_2027_lab1.ipynb is a plain file
            metadata = {n: m for n, m in metadata.items() if m.attachment_id not in years}
        submitters = [
            metadata[name].submitter
            for name in submission_names
            if name in metadata and name not in known_names
        ]
        id_count = len({submitter.lms_id for submitter in submitters})
        has_unique_ids = id_count == len(set(submitters))
        has_few_files_per_id = len(submitters) <= MAX_DRAFTS * id_count
        is_at_least_half = 2 * len(submitters) >= len(submission_names)
        return metadata if has_unique_ids and has_few_files_per_id and is_at_least_half else {}

    @override
    def read_grade_sheet(self, table: CsvTable, query: ColumnQuery) -> GradeSheet | None:
        rows = table.skip_to_header(_is_header)
        if not rows:
            return None
        header, titles = rows[0], normalize_titles(rows[0])
        name_columns = [i for i, title in enumerate(titles) if title in NAME_TITLES]
        login_columns = [i for i, title in enumerate(titles) if title.split()[-1:] == ["id"]]
        roster = []
        for cells in rows[1:]:
            # A spreadsheet may have saved the id 1234 as 1,234 or 1234.0.
            user_id = re.sub(r"\W(?=\d{3})|[.,]00?$", "", get_cell(cells, titles.index("id")))
            if user_id.isdecimal():
                name = " ".join(get_cell(cells, i) for i in name_columns)
                logins = [get_cell(cells, i) for i in login_columns]
                roster.append(RosterRow(cells, user_id, name, logins))
        assignments = match_assignment_columns(header, COLUMN_PATTERN)
        column = find_grade_column(query, header, assignments, roster)
        max_text = get_cell(_find_points_possible_row(rows, name_columns[0]), column)
        max_grade, decimal_separator = parse_max_grade(max_text, header[column])
        # Canvas imports only UTF-8, separated by commas or semicolons.
        separator = table.separator.replace("\t", ",")
        encoding = "utf-8" if table.encoding == "utf-8" else "utf-8-sig"
        return GradeSheet(
            self.name, rows, roster, column, max_grade, decimal_separator, separator, encoding
        )

    @override
    def find_roster_rows(
        self, sheet: GradeSheet, submissions: Sequence[Submission]
    ) -> list[RosterMatch]:
        if sheet.lms_name != self.name:
            return [sheet.match_by_name(s.name, *s.aliases) for s in submissions]
        return [_match_user(sheet, submission) for submission in submissions]

    @override
    def build_feedback_files(self, delivery: FeedbackDelivery) -> Files:
        """Canvas reads the first two numbers, and renames the file after that attachment.

        The feedback must therefore have the file type that the student submitted.
        """
        submission = delivery.submission
        attachment_id, path_parts = submission.attachment_id, submission.origin_path.split("/")
        if not attachment_id or any(map(QUIZ_FILENAME_PATTERN.fullmatch, path_parts)):
            return {}  # a quiz has no re-upload
        # A group gets one file, under the member in the download.
        user_id = submission.lms_id if submission.is_group else delivery.recipient.lms_id
        stem = f"feedback_{user_id}_{attachment_id}_{delivery.lab}"
        if re.search(rf"(?i)_{attachment_id}_[^/]*\.zip(/|$)", submission.origin_path):
            return {f"{stem}.zip": build_zip({f"{delivery.lab}.html": delivery.html})}
        return {f"{stem}.ipynb": delivery.render_notebook()}


def _match_user(sheet: GradeSheet, submission: Submission) -> RosterMatch:
    """Return the row with the id of `submission`. Any filename may contain that number."""
    match = sheet.match_by_id(submission.lms_id)
    names = [submission.name, submission.student]  # `optlab student rename` sets the second
    match.has_name_mismatch = any(not _has_matching_name(row, names) for row in match.rows)
    return match


def _has_matching_name(row: RosterRow, names: list[str]) -> bool:
    # Canvas drops non-ASCII letters from some filenames, and another encoding may garble them.
    ascii_name = " ".join(split_words(strip_non_ascii(row.name))) or ANONYMOUS_NAME
    return any(
        is_same_name(row.name, name) or is_same_name(ascii_name, strip_non_ascii(name))
        for name in names
    )


def _is_header(row: list[str]) -> bool:
    titles = normalize_titles(row)
    return "id" in titles and ("student" in titles or "lastname" in titles)


def _find_points_possible_row(rows: list[list[str]], name_column: int) -> list[str]:
    for row in rows:
        if split_words(get_cell(row, name_column)) == ["points", "possible"]:
            return row
    raise CourseError("The gradebook has no Points Possible row. Export it from Canvas again.")
