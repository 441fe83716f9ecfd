"""Group identical answers, so that each is graded once."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from autograder.common.files import compute_digest
from autograder.gradebook.models import AnswerKey, ManualGrade
from autograder.gradebook.scores import QuestionScore
from autograder.gradebook.sync import GradebookSession
from autograder.marking.models import GradeInput


@dataclass
class AnswerGroup:
    """Identical answers to one question that share a manual grade."""

    key: str
    entries: dict[str, QuestionScore] = field(default_factory=dict)  # by student id

    @property
    def first_student_id(self) -> str:
        return min(self.entries)

    @property
    def first_entry(self) -> QuestionScore:
        return self.entries[self.first_student_id]

    @property
    def diagnosis(self) -> str:
        return self.first_entry.result.review_reason or self.first_entry.result.headline

    @property
    def review_notice(self) -> str:
        """The reason to review the existing grade, or an empty string."""
        return next(filter(None, (entry.review_note for entry in self.entries.values())), "")


def compute_group_key(student_id: str, entry: QuestionScore) -> str:
    """Return the key of the group that contains `entry`.

    A separately graded answer gets its own key, so that grading the others cannot overwrite it.
    Offline pages store these keys in localStorage and in CSV files, so the inputs must not change.
    """
    answer = entry.answer
    is_shared = answer.group_key and not entry.is_graded_individually
    return compute_digest(answer.group_key if is_shared else [student_id, answer.fingerprint])[:16]


def needs_manual_review(entry: QuestionScore) -> bool:
    """Return whether the marking page lists `entry`, whether or not it has a manual grade."""
    if entry.question.points is None:
        return False
    if not entry.question.is_test:
        return not entry.answer.is_blank
    result = entry.result
    is_undiagnosed_failure = result.share < 1 and not (result.mistake or entry.answer.is_blank)
    return bool(result.review_reason or entry.review_note) or is_undiagnosed_failure


def group_answers(entries: Mapping[AnswerKey, QuestionScore]) -> dict[str, dict[str, AnswerGroup]]:
    """Return the groups of the `entries` that need manual review, by cell id and group key.

    Answers that block the export come first. The order is then by diagnosis, and never by name.
    """
    groups_by_cell: dict[str, dict[str, AnswerGroup]] = {}
    for (student_id, cell_id), entry in entries.items():
        if needs_manual_review(entry):
            key = compute_group_key(student_id, entry)
            group = groups_by_cell.setdefault(cell_id, {}).setdefault(key, AnswerGroup(key))
            group.entries[student_id] = entry

    def get_sort_key(group: AnswerGroup) -> tuple[bool, str, str]:
        return not group.first_entry.result.review_reason, group.diagnosis, group.key

    return {
        cell_id: {group.key: group for group in sorted(groups.values(), key=get_sort_key)}
        for cell_id, groups in groups_by_cell.items()
    }


def save_manual_grade(
    session: GradebookSession,
    student_id: str,
    entry: QuestionScore,
    grade: GradeInput,
    marker: str,
    *,
    separately: bool = False,
) -> None:
    """Store `grade` for the group of `entry`, or with `separately` for `student_id`'s own copy."""
    cell_id, answer = entry.question.cell, entry.answer
    existing = [
        record
        for record in session.repository.get_manual_grades(student_id, cell_id)
        if record.fingerprint == answer.fingerprint
    ]
    if answer.group_key and not (separately or existing):
        existing = session.repository.get_manual_grades(cell=cell_id, group_key=answer.group_key)
    record = (
        existing[0]
        if existing
        else ManualGrade(student_id, cell_id, answer.fingerprint, answer.group_key)
    )
    record = replace(record, share=grade.share, items=grade.items, comment=grade.comment)
    session.repository.add_manual_grade(replace(record, marker=marker, review=""))
