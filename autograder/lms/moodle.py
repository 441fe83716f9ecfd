"""Moodle's assignment downloads, grading worksheets and feedback zips."""

import html
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, override

from autograder.common.files import Files
from autograder.common.names import (
    is_same_name,
    make_safe_id,
    normalize_accents,
    normalize_text,
    split_words,
    strip_non_ascii,
)
from autograder.common.spreadsheet import (
    SEPARATOR_NAMES,
    CsvTable,
    count_filled_cells,
    get_cell,
    parse_number,
)
from autograder.course import CourseError
from autograder.gradebook.submissions import Submission
from autograder.lms.adapter import FeedbackDelivery, LmsAdapter
from autograder.lms.columns import ColumnQuery, find_named_column
from autograder.lms.filenames import FilenameMetadata, Submitter
from autograder.lms.grade_sheet import (
    GradeSheet,
    RosterMatch,
    RosterRow,
    normalize_titles,
    parse_max_grade,
)
from autograder.lms.moodle_worksheet import STATUS_TITLES, read_times_and_locks

# The id is the participant's or, from Moodle 4.1, the group's. The default group has none.
FILENAME_PATTERN = re.compile(
    r"(?P<name>.*?)(?:_(?P<id>\d+))?_assignsubmission_(?P<plugin>[a-z]+)(?:_(?P<file>.*))?"
)
PARTICIPANT_PATTERN = re.compile(r"(?P<word>[^\W\d][^\d@]{0,40})(?P<id>\d+)")  # in any language
MIN_FILLED_CELLS = 3  # a row with fewer is a title or a note
WINDOWS_CODE_PAGES = range(1250, 1259)


class ParticipantCell(NamedTuple):
    """A worksheet cell such as "Participant 12"."""

    row: int
    column: int
    lms_id: str


class MoodleAdapter(LmsAdapter):
    name = "moodle"
    grade_upload_menu = "Upload grading worksheet"
    feedback_upload_menu = "Upload multiple feedback files in a zip"
    has_stable_user_ids = False
    clamps_scores = True

    @override
    def parse_filenames(self, names: Mapping[str, bytes], lab: str) -> dict[str, FilenameMetadata]:
        return {
            match[0]: FilenameMetadata(
                Submitter(normalize_accents(match["name"]), self.name, match["id"] or ""),
                match["file"] or "",
                is_student_file=match["plugin"] == "file",
            )
            for match in filter(None, map(FILENAME_PATTERN.fullmatch, names))
        }

    @override
    def parse_top_level_names(
        self,
        names: Collection[str],
        submission_names: Collection[str],
        known_names: Collection[str],
        lab: str,
    ) -> dict[str, FilenameMetadata]:
        return self.parse_filenames(dict.fromkeys(submission_names, b""), lab)

    @override
    def read_grade_sheet(self, table: CsvTable, query: ColumnQuery) -> GradeSheet | None:
        """Titles are in the site's language, so columns are also identified by their contents."""
        participants = _find_participant_cells(table.rows)
        if not participants:
            return None
        header = max(table.rows[: participants[0].row], key=count_filled_cells)
        titles = normalize_titles(header)
        student_rows = [table.rows[participant.row] for participant in participants]
        columns = [[get_cell(row, i) for row in student_rows] for i in range(len(header))]

        max_column, max_text = _find_max_grade_column(titles, columns)
        is_english = "grade" in titles
        grade_column = titles.index("grade") if is_english else max_column - 1
        if query.column_name:
            grade_column = find_named_column(header, dict(enumerate(header)), query.column_name)
        elif not is_english and any(c and parse_number(c) is None for c in columns[grade_column]):
            raise CourseError(
                f"Cannot identify the grade column. Select it with --column: {', '.join(header)}."
            )
        max_grade, decimal_separator = parse_max_grade(max_text, header[max_column])

        id_column = participants[0].column
        name_column = _find_name_column(titles, columns, id_column, grade_column)
        # Comments and online text follow the grade, and a student may write any name in those.
        first, last = sorted((id_column, grade_column))
        identifier_columns = [i for i in range(first + 1, last) if i != name_column]
        roster = []
        for participant, cells in zip(participants, student_rows, strict=True):
            name = "" if name_column is None else get_cell(cells, name_column)
            identifiers = [get_cell(cells, i) for i in identifier_columns]
            roster.append(RosterRow(cells, participant.lms_id, name, identifiers))
        sheet = GradeSheet(
            self.name,
            table.rows[table.rows.index(header) :],
            roster,
            grade_column,
            max_grade,
            # An English site reads 7,5 as 7, even if a spreadsheet saved the file with commas.
            "." if is_english else decimal_separator,
            # Moodle imports every comment in the sheet again, so the bytes must not change.
            table.separator,
            table.encoding,
        )
        read_times_and_locks(sheet, max_column)
        return sheet

    @override
    def find_roster_rows(
        self, sheet: GradeSheet, submissions: Sequence[Submission]
    ) -> list[RosterMatch]:
        if sheet.lms_name != self.name:
            return [sheet.match_by_name(s.name, *s.aliases) for s in submissions]
        group_index = _build_group_index(sheet)
        group_matches = [_match_group(sheet, group_index, s) for s in submissions]
        is_group_assignment = any(group_matches)
        return [
            group_match or _match_participant(sheet, submission, is_group_assignment)
            for submission, group_match in zip(submissions, group_matches, strict=True)
        ]

    @override
    def build_feedback_files(self, delivery: FeedbackDelivery) -> Files:
        """Moodle splits a directory name at underscores and reads the second part as an id."""
        submission, recipient = delivery.submission, delivery.recipient
        if submission.lms_name == self.name and submission.lms_id:
            directory = _find_download_directory(submission) or _format_directory_name(
                submission.name, submission.lms_id
            )
        elif delivery.is_group_assignment:
            return {}  # Moodle expects the group's id, which only a download has
        else:
            directory = _format_directory_name(recipient.name or "Participant", recipient.lms_id)
        return {f"{directory}/{delivery.lab}.html": delivery.html}

    @override
    def get_upload_settings(
        self, sheet: GradeSheet, submissions: Mapping[RosterRow, Submission]
    ) -> list[str]:
        settings = []
        if sheet.separator != ",":
            settings.append(f"Choose the separator {SEPARATOR_NAMES[sheet.separator]}.")
        if not sheet.encoding.startswith("utf-8"):
            advice = "that your spreadsheet saved it in, or save it as CSV UTF-8 and export again"
            encoding = _confirm_encoding(sheet, submissions)
            settings.append(f"Choose the encoding {encoding or advice}.")
        if "grade" not in normalize_titles(sheet.header):
            settings.append(
                "Tick the box that allows updating more recently modified records. Without it, "
                "a site in another language may skip those who have a grade."
            )
        return settings


def _find_participant_cells(rows: list[list[str]]) -> list[ParticipantCell]:
    """Return the largest set of cells in one column that have the same word before a number."""
    cells_by_key = defaultdict(list)
    for row_index, row in enumerate(rows[1:], start=1):
        if count_filled_cells(row) < MIN_FILLED_CELLS:
            continue
        for column, text in enumerate(row):
            if match := PARTICIPANT_PATTERN.fullmatch(text.strip()):
                cell = ParticipantCell(row_index, column, match["id"])
                cells_by_key[column, normalize_text(match["word"])].append(cell)
    english = [cells for (_, word), cells in cells_by_key.items() if word == "participant"]
    return max(english or cells_by_key.values(), key=len, default=[])


def _find_max_grade_column(titles: list[str], columns: list[list[str]]) -> tuple[int, str]:
    """Return the index and value of the "Maximum Grade" column, or of the last constant one."""
    constants = {i: text for i, cells in enumerate(columns) if (text := _get_constant(cells))}
    has_title = "maximum grade" in titles
    column = titles.index("maximum grade") if has_title else max(constants, default=-1)
    if column not in constants:
        raise CourseError(
            "The sheet has no column with the same maximum grade in every row. Use the "
            "assignment's own grading worksheet, and set its grade type to Point, not Scale."
        )
    return column, constants[column]


def _get_constant(cells: list[str]) -> str:
    """Return the only number in `cells` if it fills more than half of them, otherwise ""."""
    numbers = [cell for cell in cells if parse_number(cell) is not None]
    is_constant = 2 * len(numbers) > len(cells) and len(set(map(parse_number, numbers))) == 1
    return numbers[0] if is_constant else ""


def _find_name_column(
    titles: list[str], columns: list[list[str]], id_column: int, grade_column: int
) -> int | None:
    """Return the index of the names, or `None` if the status follows the id: anonymous grading."""
    if "full name" in titles:
        return titles.index("full name")
    column = id_column + 1
    if column >= len(titles) or column == grade_column or titles[column] in STATUS_TITLES:
        return None
    cells = columns[column]
    is_status = 2 * len(set(cells)) <= len(cells) or 2 * sum(" - " in c for c in cells) > len(cells)
    return None if is_status else column


type GroupIndex = dict[str, dict[str, set[RosterRow]]]  # normalised name -> group name -> members


def _build_group_index(sheet: GradeSheet) -> GroupIndex:
    index: GroupIndex = defaultdict(lambda: defaultdict(set))
    for row in sheet.roster:
        for group in filter(None, row.identifiers):
            for name in (group, _sanitize_group_name(group)):
                index[normalize_text(name)][group].add(row)
    return index


def _sanitize_group_name(group: str) -> str:
    """Return Moodle's directory name for `group`: "A & B" gives "A amp; B", and "1/2" "12"."""
    return re.sub(r"""[&<>"`|':\\/]""", "", html.escape(group, quote=False))


def _match_group(
    sheet: GradeSheet, group_index: GroupIndex, submission: Submission
) -> RosterMatch | None:
    """Return the members if `submission` is a group's. Its directory looks like a student's."""
    name = normalize_text(submission.name)
    is_individual = any(normalize_text(r.name) == name for r in sheet.rows_by_id[submission.lms_id])
    groups = group_index.get(name)
    if is_individual or not groups:
        return None
    return RosterMatch(set().union(*groups.values()), sorted(groups), is_group=True)


def _match_participant(
    sheet: GradeSheet, submission: Submission, is_group_assignment: bool
) -> RosterMatch:
    """Return the row with the submission's id. Ids differ by assignment, so check the name too."""
    match = sheet.match_by_id(submission.lms_id)
    mismatched_rows = {row for row in match.rows if not _has_matching_name(row, submission.name)}
    if not mismatched_rows:
        return match
    if is_group_assignment:  # the id belongs to a group that is not in the sheet
        return RosterMatch(set())
    return RosterMatch(mismatched_rows, has_name_mismatch=True)


def _has_matching_name(row: RosterRow, directory_name: str) -> bool:
    if normalize_text(f"{directory_name} {row.lms_id}") in map(normalize_text, row.cells):
        return True  # anonymous: both say "Participant 12"
    if is_same_name(row.name, directory_name):
        return True
    if set(split_words(row.name)) <= set(split_words(directory_name)):
        return True  # the directory name also has a group or a login
    # Saving the sheet in another encoding may have dropped its non-ASCII letters.
    row_words, directory_words = (
        sorted(split_words(strip_non_ascii(name))) for name in (row.name, directory_name)
    )
    return bool(row_words) and row_words == directory_words


def _find_download_directory(submission: Submission) -> str | None:
    """Return the directory of `submission` in the download, if Moodle can read its id back."""
    for directory in submission.origin_path.split("/")[:-1]:
        match = FILENAME_PATTERN.fullmatch(directory)
        if match and directory.split("_")[1] == submission.lms_id and not match["file"]:
            return directory
    return None


def _format_directory_name(name: str, lms_id: str) -> str:
    return f"{make_safe_id(name).replace('_', ' ')}_{lms_id}_assignsubmission_file_"


def _confirm_encoding(sheet: GradeSheet, submissions: Mapping[RosterRow, Submission]) -> str:
    """Return Moodle's name for the encoding of `sheet`, or "" if it is not certain.

    A few non-ASCII bytes are valid in many code pages. The download's UTF-8 names may decide.
    """
    if sheet.encoding.startswith("utf"):
        return sheet.encoding.upper()
    samples = [
        (row.name.encode(sheet.encoding), submission.name)
        for row, submission in submissions.items()
        if not submission.name.isascii()
    ]
    code_pages = [
        page
        for page in WINDOWS_CODE_PAGES
        if samples and all(data.decode(f"cp{page}", "replace") == name for data, name in samples)
    ]
    return f"WINDOWS-{code_pages[0]}" if len(code_pages) == 1 else ""
