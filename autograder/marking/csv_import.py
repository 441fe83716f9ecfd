"""`optlab mark --import`: import manual grades from CSV files, in one transaction."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from autograder.common.formatting import format_count, format_number
from autograder.common.names import normalize_text
from autograder.common.spreadsheet import CsvTable, get_cell, parse_number, read_csv_table
from autograder.course import Course, CourseError
from autograder.gradebook.models import AnswerKey
from autograder.gradebook.rubrics import parse_points
from autograder.gradebook.scores import QuestionScore, ScoreTable, compute_manual_share
from autograder.gradebook.submissions import find_student
from autograder.gradebook.sync import GradebookSession
from autograder.lab_context import open_lab
from autograder.marking.answer_groups import compute_group_key, save_manual_grade
from autograder.marking.conflicts import SourcedGrade, merge_rows
from autograder.marking.models import GradeInput
from autograder.notebook.cells import get_exercise_name

REQUIRED_COLUMNS = ("student", "question", "points")
MAX_LISTED_MESSAGES = 30
# The `reference` column that offline pages write. Pages that are already distributed use it too.
REFERENCE_PATTERN = re.compile(
    r"#(?P<group_key>\w+)/(?P<item_ids>[\w+]*)/(?P<points>[\d.]*)/(?P<max_points>[\d.]+)"
    r"(?:/(?P<entered_points>[\d.]+))?"  # the points that the items deduct from
)


@dataclass
class CsvRecord:
    """One unvalidated row of a CSV file."""

    filename: str
    row_number: int
    fields: dict[str, str]  # by normalised column name
    extra_text: str  # in fields beyond the last column
    ambiguous_points: str  # such as "1,5", if the points and the next field may be one number

    @property
    def location(self) -> str:
        return f"{self.filename}, row {self.row_number}"


@dataclass
class ImportedGrade:
    """The validated content of one row."""

    answer_key: AnswerKey
    group_key: str  # of the answer that the marker saw
    value: SourcedGrade


def import_manual_grades(
    course: Course, lab: str, paths: Sequence[Path], on_conflict: str | None
) -> str:
    """Import the CSV files at `paths`, write the results of `lab`, and return a summary.

    `on_conflict` is "keep" to use the stored value or else the first in `paths`, "replace" to use
    the last, or `None` to raise `CourseError` and import nothing. An invalid row always raises it.
    """
    overwrite = on_conflict == "replace"
    with open_lab(course, lab) as context:
        rows = read_imported_grades(paths, context.read_score_table())
        with context.edit_manual_grades({row.answer_key.cell for row in rows}) as session:
            entries = session.get_question_scores()
            groups, stale_messages = group_rows_by_answer(rows, entries)
            conflicts, merged_groups = [], []
            for group in groups:
                key = group[0].answer_key
                grades, messages = merge_rows([row.value for row in group], entries[key], overwrite)
                merged_groups.append({AnswerKey(s, key.cell): grade for s, grade in grades.items()})
                conflicts += messages
            if (conflicts or stale_messages) and not on_conflict:
                listing = format_messages("Nothing was imported:", stale_messages + conflicts)
                advice = (
                    "Choose which marks count: --on-conflict keep uses the stored or first value, "
                    "and --on-conflict replace uses the last."
                )
                raise CourseError(f"{listing}\n{advice}")
            saved_count = sum(save_group(session, grades, entries) for grades in merged_groups)
        summary = context.publish_results().summary
    lines = [
        f"Imported {format_count(saved_count, 'new mark')} from {format_count(len(rows), 'row')}."
    ]
    if stale_messages:
        lines.append(format_messages("Skipped:", stale_messages))
    if conflicts:
        resolution = (
            "The last value was used" if overwrite else "The stored or first value was kept"
        )
        lines.append(format_messages(f"{resolution} for these:", conflicts))
    return "\n".join([*lines, summary])


def group_rows_by_answer(
    rows: list[ImportedGrade], entries: Mapping[AnswerKey, QuestionScore]
) -> tuple[list[list[ImportedGrade]], list[str]]:
    """Return the `rows` of each answer group, and a message for each row whose answer is stale."""
    groups, stale_messages = defaultdict(list), []
    for row in rows:
        (student_id, cell_id), entry = row.answer_key, entries[row.answer_key]
        # The answer may have joined or left its group since the offline page was written.
        valid_keys = {
            compute_group_key(student_id, replace(entry, is_graded_individually=is_separate))
            for is_separate in (False, True)
        }
        if row.group_key in valid_keys:
            groups[cell_id, compute_group_key(student_id, entry)].append(row)
        else:
            stale_messages.append(
                f"{row.value.location}: {student_id}, {cell_id}: "
                "the answer has been replaced, so this row cannot count."
            )
    return list(groups.values()), stale_messages


def save_group(
    session: GradebookSession,
    grades: Mapping[AnswerKey, SourcedGrade],
    entries: Mapping[AnswerKey, QuestionScore],
) -> int:
    """Save the merged `grades` of one answer group, and return the number of grades saved.

    Equal grades become one grade for the group. Otherwise each student is graded separately.
    """
    if len({value.grade for value in grades.values()}) > 1:
        for key, value in grades.items():
            save_manual_grade(
                session, key.student, entries[key], value.grade, value.marker, separately=True
            )
        return len(grades)
    key, value = next(iter(grades.items()))
    if value.grade == GradeInput.from_entry(entries[key]):
        return 0
    save_manual_grade(session, key.student, entries[key], value.grade, value.marker)
    return 1


def format_messages(heading: str, messages: list[str]) -> str:
    """Return `heading`, followed by at most `MAX_LISTED_MESSAGES` indented `messages`."""
    lines = messages[:MAX_LISTED_MESSAGES]
    if omitted_count := len(messages) - len(lines):
        lines.append(f"and {omitted_count} more")
    return "\n  ".join([heading, *lines]).strip()


def read_imported_grades(paths: Sequence[Path], table: ScoreTable) -> list[ImportedGrade]:
    """Return the rows of the files at `paths`, or raise `CourseError` listing the invalid ones."""
    parser, rows, errors = RecordParser(table), [], []
    for path in dict.fromkeys(paths):
        is_name_unique = all(other == path or other.name != path.name for other in paths)
        for record in read_records(path, path.name if is_name_unique else str(path)):
            try:
                rows.append(parser.parse_record(record))
            except CourseError as error:
                errors.append(f"{record.location}: {error}")
    first_values: dict[tuple[str, str, AnswerKey], SourcedGrade] = {}
    for row in rows:
        value = row.value
        if not value.points:
            continue
        first_value = first_values.setdefault((value.filename, value.marker, row.answer_key), value)
        if first_value.points != value.points:
            errors.append(
                f"{value.location}: {first_value.location} has another mark "
                "for the same student and question."
            )
    if errors:
        raise CourseError(format_messages("Nothing was imported. Fix these rows first:", errors))
    return rows


def read_records(path: Path, filename: str) -> Iterator[CsvRecord]:
    """Yield each row at `path` that has points or a comment. Messages call the file `filename`."""

    def normalize_header(row: list[str]) -> list[str]:
        return [normalize_text(name).replace("comments", "comment") for name in row]

    csv_table = read_csv_table(path)
    rows = csv_table.skip_to_header(lambda row: set(normalize_header(row)) >= set(REQUIRED_COLUMNS))
    if not rows:
        raise CourseError(
            f"{filename} has no header row with the columns student, question and points. "
            "The column comment is optional."
        )
    columns = normalize_header(rows[0])
    for column in (*REQUIRED_COLUMNS, "comment"):
        if columns.count(column) > 1:
            raise CourseError(
                f"{filename} has {columns.count(column)} columns named {column}, expected 1."
            )
    points_index = columns.index("points")
    can_split = can_split_points(csv_table, columns, [row for row in rows if row != rows[0]])
    for row_number, row in zip(csv_table.row_numbers[-len(rows) :], rows, strict=True):
        fields = {
            column: unescape_formula(get_cell(row, index)) for index, column in enumerate(columns)
        }
        if (fields["points"] or fields.get("comment")) and row != rows[0]:
            extra_text = "".join(row[len(columns) :]).strip()
            ambiguous_points = find_split_number(csv_table, row, points_index) if can_split else ""
            yield CsvRecord(filename, row_number, fields, extra_text, ambiguous_points)


def can_split_points(csv_table: CsvTable, columns: list[str], rows: list[list[str]]) -> bool:
    """Return whether a number in the column after the points may be their decimal part.

    It cannot be if that column is required, or is numeric in all `rows`, as a maximum is.
    """
    index = columns.index("points") + 1
    column = get_cell(columns, index)
    if csv_table.separator != "," or column in REQUIRED_COLUMNS:
        return False
    cells = (get_cell(row, index) for row in rows if get_cell(row, index - 1))
    return column in ("", "comment") or any(parse_number(cell) is None for cell in cells)


def find_split_number(csv_table: CsvTable, row: list[str], index: int) -> str:
    """Return the fields `index` and `index + 1` of `row` if they are unquoted digits, or ""."""
    text = ",".join(row[index : index + 2])
    if not re.fullmatch(r"\s*\d*,\s*\d+\s*", text):
        return ""
    is_unquoted = re.search(rf"(?<![^,\r\n]){text}(?![^,\r\n])", csv_table.text)
    return text.strip() if is_unquoted else ""


def unescape_formula(text: str) -> str:
    """Remove the apostrophe that stops a spreadsheet from evaluating `text` as a formula."""
    return re.sub(r"^'(?=[=+@-])", "", text)


class RecordParser:
    """Validates CSV records against the students and questions of `table`."""

    def __init__(self, table: ScoreTable) -> None:
        self.table = table
        self.student_scores = {row.student: row for row in table.rows}
        # Each name occurs once for each question.
        self.resolve_student_id_cached = functools.cache(self.resolve_student_id)
        self.cell_ids_by_name = defaultdict(set)
        for question in table.questions:
            for name in (question.cell, get_exercise_name(question.cell), question.title):
                self.cell_ids_by_name[normalize_text(name)].add(question.cell)

    def parse_record(self, record: CsvRecord) -> ImportedGrade:
        """Return the grade in `record`, or raise `CourseError` if the record is invalid."""
        fields = record.fields
        if record.extra_text:
            raise CourseError(
                "it has more fields than the header. Put quotes around a decimal comma."
            )
        reference = REFERENCE_PATTERN.fullmatch(fields.get("reference", ""))
        if record.ambiguous_points and not reference:  # a reference shows that no field has shifted
            integer, _, decimals = record.ambiguous_points.replace(" ", "").partition(",")
            raise CourseError(
                f"{record.ambiguous_points!r} is ambiguous: it is one number with a decimal comma, "
                f'or two fields. Write {integer or 0}.{decimals} or {integer},"{decimals}".'
            )
        student_id = self.resolve_student_id_cached(fields["student"])
        cell_id = self.resolve_cell_id(fields["question"])
        student_score = self.student_scores[student_id]
        if student_score.rejection_reason:
            raise CourseError(
                f"the work of {student_id} was not graded. {student_score.rejection_reason}"
            )
        entry = student_score.question_scores[cell_id]
        max_points, group_key = entry.question.points or 0.0, compute_group_key(student_id, entry)
        item_ids: list[str] = []
        points, entered_points = parse_points(fields["points"]), None
        if reference:
            group_key, max_points = reference["group_key"], float(reference["max_points"])
            if points == parse_points(reference["points"]):  # not edited in a spreadsheet
                item_ids = reference["item_ids"].split("+")
                entered_points = parse_points(reference["entered_points"] or "")
        if fields["points"] and (points is None or not 0 <= points <= max_points):
            raise CourseError(
                f"points must be a number from 0 to {max_points:g}, got {fields['points']!r}."
            )

        share = None if points is None else points / (max_points or 1.0)
        grade = GradeInput(share, (), fields.get("comment", ""))
        if item_ids and {item.id for item in entry.rubric}.issuperset(item_ids):
            entered_share = None if entered_points is None else entered_points / (max_points or 1.0)
            grade = replace(grade, share=entered_share, items=tuple(sorted(item_ids)))
        points = entry.to_points(compute_manual_share(grade.share, grade.items, entry.rubric))
        value = SourcedGrade(
            grade=grade,
            points=format_number(points),
            marker=fields.get("marker") or record.filename,
            student_id=student_id,
            filename=record.filename,
            location=record.location,
        )
        return ImportedGrade(AnswerKey(student_id, cell_id), group_key, value)

    def resolve_cell_id(self, query: str) -> str:
        """Return the cell id of the one question whose id, exercise name or title is `query`."""
        cell_ids = self.cell_ids_by_name[normalize_text(query)]
        if len(cell_ids) != 1:
            expected = ", ".join(question.cell for question in self.table.questions)
            raise CourseError(f"{query!r} is not one of the questions: {expected}.")
        return next(iter(cell_ids))

    def resolve_student_id(self, query: str) -> str:
        """Return the id of the one student whose id or name is `query`."""
        if query in self.student_scores:
            return query
        if query.isdigit():  # spreadsheets drop leading zeros
            padded_ids = [other for other in self.student_scores if other.lstrip("0") == query]
            if len(padded_ids) == 1:
                return padded_ids[0]
        if student_id := find_student(query, [row.submission for row in self.table.rows]):
            return student_id
        raise CourseError(f"there is no submission from {query!r}.")
