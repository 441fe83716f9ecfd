"""Reads and writes nbgrader's tables of students, submissions, grades and comments."""

import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from autograder.gradebook.database import insert_row
from autograder.gradebook.models import AnswerKey
from autograder.notebook.questions import Question

# formgrader does not escape names in its HTML.
HTML_SAFE_TRANSLATION = str.maketrans("<>&\"'", "‹›＆”’")
EPOCH = datetime(1970, 1, 1)  # SQLAlchemy stores a timedelta as an offset from this time
NOTEBOOK_QUERY = """
SELECT notebook.id, assignment.id FROM notebook
JOIN assignment ON assignment.id = notebook.assignment_id
WHERE assignment.name = :lab AND notebook.name = :lab
"""
# The join and the condition that select a lab's rows of `submitted_notebook`.
SUBMITTED_NOTEBOOKS = """submitted_assignment AS submission
JOIN submitted_notebook ON submitted_notebook.assignment_id = submission.id"""
LAB_CONDITION = (
    "submission.assignment_id = :assignment AND submitted_notebook.notebook_id = :notebook"
)
SUBMISSIONS_QUERY = f"""
SELECT submission.student_id, submission.id, submitted_notebook.id, submitted_notebook.flagged,
    submitted_notebook.late_submission_penalty, submission.timestamp, submission.extension
FROM {SUBMITTED_NOTEBOOKS} WHERE {LAB_CONDITION}
"""
GRADE_FIELDS_QUERY = f"""
SELECT submission.student_id, entry.id, {{columns}} FROM {SUBMITTED_NOTEBOOKS}
JOIN {{table}} AS entry ON entry.notebook_id = submitted_notebook.id
JOIN base_cell AS cell ON cell.id = entry.cell_id
WHERE cell.name = :cell AND {LAB_CONDITION}
"""
GRADES_QUERY = GRADE_FIELDS_QUERY.format(
    table="grade", columns="auto_score, manual_score, extra_credit, needs_manual_grade"
)
COMMENTS_QUERY = GRADE_FIELDS_QUERY.format(table="comment", columns="manual_comment, auto_comment")
STUDENT_FILTER = " AND submission.student_id = :student"


class GradeFields(NamedTuple):
    """The values that formgrader shows for one answer. They are stored as a list, in this order."""

    automatic_score: float | None = None
    manual_score: float | None = None
    extra_credit: float | None = None
    needs_manual_grade: bool = False
    comment: str = ""
    automatic_comment: str = ""


@dataclass
class SubmissionRow:
    """A student's submission in nbgrader. Times are in UTC."""

    submission_id: str
    notebook_id: str
    is_flagged: bool
    penalty: float | None
    submitted_at: datetime | None
    extension: timedelta | None


def _parse_time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None


def _format_time(time: datetime | None) -> str | None:
    return time.isoformat(" ", "microseconds") if time else None


class NbgraderTables:
    """nbgrader's rows for one lab. An optional `student` argument filters the rows."""

    def __init__(self, db: sqlite3.Connection, lab: str) -> None:
        self.db = db
        notebook, assignment = db.execute(NOTEBOOK_QUERY, {"lab": lab}).fetchone() or (None, None)
        self.lab_ids = {"notebook": notebook, "assignment": assignment}
        self.row_ids: dict[tuple[str, AnswerKey], str] = {}  # by table; set by `get_grade_fields`

    def _execute_query(self, query: str, student: str = "", **values: str) -> sqlite3.Cursor:
        query += STUDENT_FILTER if student else ""
        return self.db.execute(query, self.lab_ids | values | {"student": student})

    def get_max_scores(self) -> dict[str, float]:
        query = """SELECT name, max_score FROM base_cell JOIN (SELECT * FROM grade_cells
            UNION SELECT * FROM task_cells) USING (id) WHERE notebook_id = :notebook"""
        return dict(self._execute_query(query))

    def get_due_date(self) -> datetime | None:
        query = "SELECT duedate FROM assignment WHERE id = :assignment"
        row = self._execute_query(query).fetchone()
        return _parse_time(row[0]) if row else None

    def set_due_date(self, due: datetime | None) -> None:
        query = "UPDATE assignment SET duedate = ? WHERE id = ?"
        self.db.execute(query, [_format_time(due), self.lab_ids["assignment"]])

    def get_submissions(self, student: str = "") -> dict[str, SubmissionRow]:
        submissions = {}
        rows = self._execute_query(SUBMISSIONS_QUERY, student)
        for student_id, submission_id, notebook_id, flagged, penalty, timestamp, interval in rows:
            extension = datetime.fromisoformat(interval) - EPOCH if interval else None
            submissions[student_id] = SubmissionRow(
                submission_id,
                notebook_id,
                bool(flagged),
                penalty,
                _parse_time(timestamp),
                extension,
            )
        return submissions

    def update_submission(self, row: SubmissionRow) -> None:
        extension = _format_time(EPOCH + row.extension) if row.extension else None
        self.db.execute(
            "UPDATE submitted_assignment SET timestamp = ?, extension = ? WHERE id = ?",
            [_format_time(row.submitted_at), extension, row.submission_id],
        )
        self.db.execute(
            "UPDATE submitted_notebook SET flagged = ?, late_submission_penalty = ? WHERE id = ?",
            [row.is_flagged, row.penalty, row.notebook_id],
        )

    def get_grade_fields(
        self, questions: Iterable[Question], student: str = ""
    ) -> dict[AnswerKey, GradeFields]:
        fields = {}
        for question in questions:
            grades = self._execute_query(GRADES_QUERY, student, cell=question.cell)
            for student_id, row_id, automatic, manual, extra, needs_manual_grade in grades:
                key = AnswerKey(student_id, question.cell)
                self.row_ids["grade", key] = row_id
                fields[key] = GradeFields(automatic, manual, extra, bool(needs_manual_grade))
            comments = self._execute_query(COMMENTS_QUERY, student, cell=question.comment_cell)
            for student_id, row_id, manual, automatic in comments:
                key = AnswerKey(student_id, question.cell)
                self.row_ids["comment", key] = row_id
                fields[key] = fields.get(key, GradeFields())._replace(
                    comment=manual or "", automatic_comment=automatic or ""
                )
        return fields

    def set_grade_fields(self, answer_key: AnswerKey, fields: GradeFields) -> None:
        """Write `fields`. `get_grade_fields` must have read `answer_key` on this instance."""
        self.db.execute(
            "UPDATE grade SET auto_score = ?, manual_score = ?, extra_credit = ?, "
            "needs_manual_grade = ? WHERE id = ?",
            [*fields[:4], self.row_ids.get(("grade", answer_key))],
        )
        self.db.execute(
            "UPDATE comment SET manual_comment = nullif(?, ''), auto_comment = nullif(?, '') "
            "WHERE id = ?",
            [fields.comment, fields.automatic_comment, self.row_ids.get(("comment", answer_key))],
        )

    def create_submission(self, student: str, name: str) -> None:
        """Create the missing student, submission, grade and comment rows of `student`."""
        self.db.execute("INSERT OR IGNORE INTO student (id) VALUES (?)", [student])
        if name != student:
            first_name, _, last_name = name.translate(HTML_SAFE_TRANSLATION).rpartition(" ")
            self.db.execute(
                "UPDATE student SET first_name = ?, last_name = ? "
                "WHERE id = ? AND coalesce(first_name, last_name) IS NULL",
                [first_name, last_name, student],
            )
        if not self.get_submissions(student):
            row = {"assignment_id": self.lab_ids["assignment"], "student_id": student}
            submission_id = insert_row(self.db, "submitted_assignment", **row)
            row = {"assignment_id": submission_id, "notebook_id": self.lab_ids["notebook"]}
            insert_row(self.db, "submitted_notebook", **row, flagged=False)
        self.create_missing_grade_rows(student)

    def create_missing_grade_rows(self, student: str = "") -> None:
        for table, column, value, cell_type in [
            ("grade", "needs_manual_grade", "1", "GradeCell"),
            ("comment", "auto_comment", "NULL", "SolutionCell"),
        ]:
            self._execute_query(
                f"""INSERT OR IGNORE INTO {table} (id, notebook_id, cell_id, {column})
                SELECT lower(hex(randomblob(16))), submitted_notebook.id, cell.id, {value}
                FROM {SUBMITTED_NOTEBOOKS}
                JOIN base_cell AS cell ON cell.notebook_id = submitted_notebook.notebook_id
                WHERE {LAB_CONDITION} AND cell.type IN ('{cell_type}', 'TaskCell')""",
                student,
            )

    def delete_submission(self, student: str) -> None:
        """Delete the submission rows of `student`, which nbgrader would show as a score of 0."""
        for row in self.get_submissions(student).values():
            for table in ("grade", "comment"):
                self.db.execute(f"DELETE FROM {table} WHERE notebook_id = ?", [row.notebook_id])
            self.db.execute("DELETE FROM submitted_notebook WHERE id = ?", [row.notebook_id])
            self.db.execute("DELETE FROM submitted_assignment WHERE id = ?", [row.submission_id])

    def delete_student(self, student: str) -> None:
        """Delete the row of `student`, unless they have a submission for any lab."""
        self.db.execute(
            "DELETE FROM student WHERE id = ? "
            "AND id NOT IN (SELECT student_id FROM submitted_assignment)",
            [student],
        )
