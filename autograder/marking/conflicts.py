"""Merge the imported grades of one answer group with its stored grade, and list the conflicts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from autograder.common.formatting import format_number
from autograder.gradebook.models import RubricItem
from autograder.gradebook.scores import QuestionScore
from autograder.marking.models import GradeInput

MAX_QUOTED_LENGTH = 200


@dataclass(frozen=True)
class SourcedGrade:
    """A grade from one row of a CSV file, or from the gradebook."""

    grade: GradeInput
    points: str  # rounded as in a CSV file; empty if `grade` has no score
    marker: str
    student_id: str = ""
    filename: str = ""  # empty for the gradebook
    location: str = ""

    @classmethod
    def from_entry(cls, entry: QuestionScore) -> Self:
        points = format_number(entry.to_points(entry.manual_share))
        return cls(GradeInput.from_entry(entry), points, entry.marker)

    def with_score_of(self, other: Self) -> Self:
        grade = replace(other.grade, comment=self.grade.comment)
        return replace(self, grade=grade, points=other.points, marker=other.marker)

    def with_comment_of(self, other: Self) -> Self:
        return replace(self, grade=replace(self.grade, comment=other.grade.comment))


def merge_rows(
    rows: Sequence[SourcedGrade], entry: QuestionScore, overwrite: bool
) -> tuple[dict[str, SourcedGrade], list[str]]:
    """Return the merged grade of each student in `rows`, and a message for each conflict.

    Each row is compared with the stored grade of `entry` and with the preceding rows. The row wins
    a conflict if `overwrite` is set. Otherwise the earlier value does.
    """
    stored = SourcedGrade.from_entry(entry)
    preceding, messages = [stored], []
    grades_by_student: dict[str, SourcedGrade] = {}
    for row in rows:
        prefix, resolved = f"{row.location}: {row.student_id}, {entry.question.cell}:", row
        if other := next((other for other in preceding if has_score_conflict(row, other)), None):
            rubric = entry.rubric if row.points == other.points else ()
            value, other_value = describe_score(row, rubric), describe_score(other, rubric)
            messages.append(f"{prefix} {value}, but {describe_source(other, other_value)}.")
            resolved = resolved if overwrite else resolved.with_score_of(other)
        if other := next((other for other in preceding if has_comment_conflict(row, other)), None):
            value, other_value = quote_text(row.grade.comment), quote_text(other.grade.comment)
            source = f"{other.location} has" if other.location else "the stored comment is"
            messages.append(f"{prefix} the comment {value}, but {source} {other_value}.")
            resolved = resolved if overwrite else resolved.with_comment_of(other)
        preceding.append(resolved)
        current = grades_by_student.get(row.student_id, stored)
        grades_by_student[row.student_id] = apply_row(current, resolved)
    return grades_by_student, messages


def apply_row(current: SourcedGrade, row: SourcedGrade) -> SourcedGrade:
    """Return `current` updated by `row`. Empty fields, and equal points without items, keep it."""
    if row.points and (row.points != current.points or row.grade.items):
        current = current.with_score_of(row)
    if row.grade.comment and row.grade.comment.split() != current.grade.comment.split():
        current = current.with_comment_of(row)
    return replace(current, marker=current.marker or row.marker)


def has_score_conflict(row: SourcedGrade, other: SourcedGrade) -> bool:
    if row.points and other.points and row.points != other.points:
        return True
    return bool(row.grade.items and other.grade.items) and row.grade.items != other.grade.items


def has_comment_conflict(row: SourcedGrade, other: SourcedGrade) -> bool:
    """Return whether the comments differ. One marker may give each student a separate comment."""
    is_same_source = (row.filename, row.marker) == (other.filename, other.marker)
    if is_same_source and row.student_id != other.student_id:
        return False
    words, other_words = row.grade.comment.split(), other.grade.comment.split()
    return bool(words and other_words) and words != other_words


def describe_score(row: SourcedGrade, rubric: Sequence[RubricItem]) -> str:
    """Return the points of `row`, and the text of each item of `rubric` that it selects."""
    texts = [quote_text(item.text) for item in rubric if item.id in row.grade.items]
    return f"{row.points} for {' and '.join(texts)}" if texts else row.points


def describe_source(row: SourcedGrade, score: str) -> str:
    if row.location:
        return f"{row.location} gives {score} to the same answer"
    return f"{row.marker} gave {score}"


def quote_text(text: str) -> str:
    """Return `text` on one line and in quotation marks, truncated to `MAX_QUOTED_LENGTH`."""
    line = " ".join(text.split())
    return f"“{line[:MAX_QUOTED_LENGTH]}{'…' if len(line) > MAX_QUOTED_LENGTH else ''}”"
