"""Reads and writes one lab's rows in the `optlab_*` tables."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from pydantic import TypeAdapter

from autograder.gradebook.models import (
    UNBOUND_FINGERPRINT,
    AnswerKey,
    GradingOutcome,
    ManualGrade,
    RubricItem,
    SubmittedAnswer,
)
from autograder.gradebook.nbgrader_tables import GradeFields
from autograder.notebook.questions import Question

ANSWER_ADAPTER = TypeAdapter(SubmittedAnswer)
GRADE_ADAPTER = TypeAdapter(ManualGrade)
OUTCOME_ADAPTER = TypeAdapter(GradingOutcome)
QUESTIONS_ADAPTER = TypeAdapter(list[Question])
RUBRIC_ADAPTER = TypeAdapter(list[RubricItem])
# The stored fields of a ManualGrade that have a column. The others are JSON in the column `data`.
GRADE_COLUMNS = ("student", "cell", "fingerprint", "kin")


class LabRepository:
    """A non-empty `student`, `cell` or `group_key` argument filters the rows that are read."""

    def __init__(self, db: sqlite3.Connection, lab: str) -> None:
        self.db, self.lab = db, lab

    def _select_rows(self, columns: str, table: str, **filters: str) -> Iterator[Any]:
        values = {"lab": self.lab} | {column: value for column, value in filters.items() if value}
        condition = " AND ".join(f"{column} = :{column}" for column in values)
        query = f"SELECT {columns} FROM optlab_{table} WHERE {condition} ORDER BY rowid"
        return self.db.execute(query, values)

    def _replace_row(self, table: str, *key: str, data: object) -> None:
        row = [self.lab, *key, json.dumps(data)]
        self.db.execute(f"REPLACE INTO optlab_{table} VALUES ({', '.join('?' * len(row))})", row)

    def get_setting(self, name: str, default: Any = None) -> Any:
        row = next(self._select_rows("data", "setting", name=name), None)
        return json.loads(row[0]) if row else default

    def set_setting(self, name: str, value: object) -> None:
        self._replace_row("setting", name, data=value)

    def get_questions(self) -> list[Question]:
        """Return the questions as of the last write to nbgrader's tables."""
        return QUESTIONS_ADAPTER.validate_python(self.get_setting("questions", []))

    def set_questions(self, questions: Iterable[Question]) -> None:
        self.set_setting("questions", QUESTIONS_ADAPTER.dump_python(list(questions)))

    def get_rubrics(self) -> dict[str, list[RubricItem]]:
        rubrics = self.get_setting("rubrics", {})
        return {cell: RUBRIC_ADAPTER.validate_python(items) for cell, items in rubrics.items()}

    def set_rubric(self, cell: str, items: Iterable[RubricItem]) -> None:
        rubric = RUBRIC_ADAPTER.dump_python(list(items))
        self.set_setting("rubrics", self.get_setting("rubrics", {}) | {cell: rubric})

    def get_answers(self, student: str = "", cell: str = "") -> dict[AnswerKey, SubmittedAnswer]:
        rows = self._select_rows("student, cell, data", "answer", student=student, cell=cell)
        return {
            AnswerKey(*key): ANSWER_ADAPTER.validate_python(json.loads(data)) for *key, data in rows
        }

    def set_answer(self, answer_key: AnswerKey, answer: SubmittedAnswer) -> None:
        """Store `answer`, and bind the unbound manual grades of `answer_key` to its fingerprint."""
        self._replace_row(
            "answer", *answer_key, data=ANSWER_ADAPTER.dump_python(answer, by_alias=True)
        )
        self.db.execute(
            "UPDATE optlab_mark SET fingerprint = ? "
            "WHERE lab = ? AND student = ? AND cell = ? AND fingerprint = ?",
            [answer.fingerprint, self.lab, *answer_key, UNBOUND_FINGERPRINT],
        )

    def get_outcomes(self, student: str = "") -> dict[str, GradingOutcome]:
        rows = self._select_rows("student, data", "outcome", student=student)
        outcomes = {key: OUTCOME_ADAPTER.validate_python(json.loads(data)) for key, data in rows}
        for key, answer in self.get_answers(student).items():
            outcomes.setdefault(key.student, GradingOutcome()).answers[key.cell] = answer
        return outcomes

    def set_outcome(self, student: str, outcome: GradingOutcome) -> None:
        self.delete_rows(student, "answer")
        data = OUTCOME_ADAPTER.dump_python(replace(outcome, answers={}), by_alias=True)
        self._replace_row("outcome", student, data=data)
        for cell, answer in outcome.answers.items():
            self.set_answer(AnswerKey(student, cell), answer)

    def iter_grade_history(
        self, student: str = "", cell: str = "", group_key: str = ""
    ) -> Iterator[tuple[ManualGrade, str]]:
        """Yield every manual grade with its ISO timestamp, oldest first."""
        columns = ", ".join([*GRADE_COLUMNS, "data", "time"])
        rows = self._select_rows(columns, "mark", student=student, cell=cell, kin=group_key)
        for *key, data, timestamp in rows:
            fields = dict(zip(GRADE_COLUMNS, key, strict=True)) | json.loads(data)
            yield GRADE_ADAPTER.validate_python(fields), timestamp

    def get_manual_grades(
        self, student: str = "", cell: str = "", group_key: str = ""
    ) -> list[ManualGrade]:
        """Return the latest grade of each (student, cell, fingerprint), ordered by first grade."""
        history = self.iter_grade_history(student, cell, group_key)
        latest = {(grade.student, grade.cell, grade.fingerprint): grade for grade, _ in history}
        return list(latest.values())

    def add_manual_grade(self, manual_grade: ManualGrade) -> None:
        data = GRADE_ADAPTER.dump_python(manual_grade, by_alias=True)
        key = [data.pop(column) for column in GRADE_COLUMNS]
        timestamp = datetime.now(UTC).isoformat(timespec="seconds")
        row = [self.lab, *key, json.dumps(data), timestamp]
        self.db.execute("INSERT INTO optlab_mark VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", row)

    def get_last_synced_fields(
        self, student: str = "", cell: str = ""
    ) -> Mapping[AnswerKey, list[Any]]:
        """Return the values of the `GradeFields` that were last written to nbgrader's tables."""
        rows = self._select_rows("student, cell, data", "shown", student=student, cell=cell)
        return {AnswerKey(*key): json.loads(data) for *key, data in rows}

    def set_last_synced_fields(self, answer_key: AnswerKey, fields: GradeFields) -> None:
        self._replace_row("shown", *answer_key, data=fields)

    def delete_rows(self, student: str, table: str) -> None:
        query = f"DELETE FROM optlab_{table} WHERE lab = ? AND student = ?"
        self.db.execute(query, [self.lab, student])

    def reassign_rows(self, old_id: str, new_id: str, table: str) -> None:
        query = f"UPDATE OR REPLACE optlab_{table} SET student = ? WHERE lab = ? AND student = ?"
        self.db.execute(query, [new_id, self.lab, old_id])
