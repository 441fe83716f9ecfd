"""Pure functions that derive the score table, which every output reads, from stored records."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from autograder.common.formatting import format_count
from autograder.gradebook.lateness import Deadline
from autograder.gradebook.models import (
    AnswerKey,
    AutogradeResult,
    GradingOutcome,
    ManualGrade,
    RubricItem,
    SubmittedAnswer,
)
from autograder.gradebook.submissions import Submission
from autograder.notebook.cells import get_exercise_name
from autograder.notebook.questions import Question

NOTEBOOK_CHANGED_MESSAGE = "The notebook has changed. Run optlab grade again."
NOT_GRADED_YET_MESSAGE = "Grading has not reached it. Run optlab grade again."


@dataclass(frozen=True)
class QuestionScore:
    """One student's answer to one question, with the manual grade that applies to it."""

    question: Question
    answer: SubmittedAnswer
    manual_share: float | None = None
    items: tuple[RubricItem, ...] = ()  # the selected items of `rubric`
    extra_credit: float | None = None
    comment: str = ""
    marker: str = ""
    review_note: str = ""
    rubric: tuple[RubricItem, ...] = ()
    # Whether its manual grade overrides the one that its group of identical answers shares.
    is_graded_individually: bool = False
    entered_share: float | None = None  # typed by the marker; `items` deduct from it

    @property
    def result(self) -> AutogradeResult:
        return self.answer.result or AutogradeResult(0.0)

    @property
    def automatic_share(self) -> float | None:
        return self.result.share if self.answer.result or self.answer.is_blank else None

    def to_points(self, share: float | None) -> float | None:
        if share is None or self.question.points is None:
            return None
        return round(share * self.question.points, 10)

    @property
    def points(self) -> float | None:
        """The points including extra credit, or `None` for a written answer with no grade yet."""
        share = self.automatic_share if self.manual_share is None else self.manual_share
        earned = self.to_points(share)
        return None if earned is None else earned + (self.extra_credit or 0.0)

    @property
    def needs_manual_grade(self) -> bool:
        needs_review = self.automatic_share is None or bool(self.result.review_reason)
        return needs_review and self.manual_share is None and self.question.points is not None

    @property
    def missed_items(self) -> list[RubricItem]:
        """The unselected items with a positive share. Unknown for a directly entered score > 0."""
        is_item_sum = bool(self.items) and self.entered_share is None
        is_by_rubric = is_item_sum or (self.manual_share == 0 and not self.answer.is_blank)
        return [i for i in self.rubric if is_by_rubric and i.share > 0 and i not in self.items]

    @property
    def is_unattempted(self) -> bool:
        return self.answer.is_blank or self.result.mistake == "blank"

    @property
    def is_overridden(self) -> bool:
        return self.question.is_test and self.manual_share not in (None, self.automatic_share)


def compute_manual_share(
    entered_share: float | None, item_ids: Sequence[str], rubric: Sequence[RubricItem]
) -> float | None:
    """Return `entered_share` plus the shares of `item_ids`, or `None` if neither is set.

    Items cannot take the result below 0, or above the larger of 1 and `entered_share`.
    """
    if not item_ids:
        return entered_share
    base_share = entered_share or 0.0
    total = base_share + sum(item.share for item in rubric if item.id in item_ids)
    return min(max(round(total, 10), 0.0), max(base_share, 1.0))


def derive_question_scores(
    questions: Iterable[Question],
    answers: Mapping[AnswerKey, SubmittedAnswer],
    manual_grades: Iterable[ManualGrade],
    rubrics: Mapping[str, Sequence[RubricItem]],
) -> dict[AnswerKey, QuestionScore]:
    """Return the score of each of `answers` whose cell is in `questions`.

    Score, extra credit and comment each come from the student's own manual grade if it sets them,
    and otherwise from the earliest grade of an identical answer that does.
    """
    questions_by_cell = {question.cell: question for question in questions}
    grades_by_answer, grades_by_group = defaultdict(list), defaultdict(list)
    for grade in manual_grades:
        grades_by_answer[grade.student, grade.cell, grade.fingerprint].append(grade)
        if grade.group_key:
            grades_by_group[grade.cell, grade.group_key].append(grade)

    scores, empty_grade = {}, ManualGrade("", "", "")
    for key, answer in answers.items():
        if key.cell not in questions_by_cell:
            continue
        group_grades = grades_by_group[key.cell, answer.group_key]
        grades = grades_by_answer[*key, answer.fingerprint] + group_grades
        scored_grade = next((grade for grade in grades if grade.has_score), empty_grade)
        rubric = rubrics.get(key.cell, ())
        scores[key] = QuestionScore(
            questions_by_cell[key.cell],
            answer,
            manual_share=compute_manual_share(scored_grade.share, scored_grade.items, rubric),
            items=tuple(item for item in rubric if item.id in scored_grade.items),
            extra_credit=next((grade.extra for grade in grades if grade.extra is not None), None),
            comment=next((grade.comment for grade in grades if grade.comment is not None), ""),
            marker=scored_grade.marker,
            review_note=scored_grade.review,
            rubric=tuple(rubric),
            is_graded_individually=grades[:1] != group_grades[:1],
            entered_share=scored_grade.share,
        )
    return scores


@dataclass
class StudentScore:
    """One student's scores for one lab."""

    submission: Submission
    outcome: GradingOutcome
    rejection_reason: str = ""  # why there is no score
    question_scores: dict[str, QuestionScore] = field(default_factory=dict)  # by cell id
    is_flagged: bool = False  # in formgrader
    submitted_at: datetime | None = None
    overdue: timedelta = timedelta()
    penalty: float = 0.0

    @property
    def student(self) -> str:
        return self.submission.student

    @property
    def is_late(self) -> bool:
        """By the lab's deadline if the submission time is known, otherwise by the LMS's flag."""
        return bool(self.overdue) or (self.submission.is_late and self.submitted_at is None)

    @property
    def points_earned(self) -> float:
        return sum(score.points or 0.0 for score in self.question_scores.values())

    @property
    def score(self) -> float | None:
        return None if self.rejection_reason else max(0.0, self.points_earned - self.penalty)

    @property
    def test_scores(self) -> list[QuestionScore]:
        return [score for score in self.question_scores.values() if score.question.is_test]

    @property
    def pending_scores(self) -> list[QuestionScore]:
        return [score for score in self.question_scores.values() if score.needs_manual_grade]

    @property
    def is_blank(self) -> bool:
        scores = self.question_scores.values()
        return bool(scores) and all(score.answer.is_blank for score in scores)

    @property
    def mistakes(self) -> list[str]:
        """The label "exercise:mistake" of each known mistake."""
        return [
            f"{get_exercise_name(score.question.cell)}:{score.result.mistake}"
            for score in self.test_scores
            if score.result.mistake
        ]

    @property
    def status(self) -> str:
        """The value of the `status` column in grades.csv."""
        status = f"not graded: {self.rejection_reason}" if self.rejection_reason else "graded"
        if self.pending_scores:
            test_titles = [s.question.title for s in self.pending_scores if s.question.is_test]
            written_count = len(self.pending_scores) - len(test_titles)
            pending = [format_count(written_count, "written answer")] if written_count else []
            pending += [f"{title} needs a person" for title in test_titles]
            status = f"awaiting marking: {', '.join(pending)}"
        return f"{status} (late)" if self.is_late else status


@dataclass
class ScoreTable:
    """The scores of all students for one lab."""

    lab: str
    questions: list[Question]  # those that have points
    rows: list[StudentScore]
    deadline: Deadline

    @property
    def test_questions(self) -> list[Question]:
        return [question for question in self.questions if question.is_test]

    @property
    def written_questions(self) -> list[Question]:
        return [question for question in self.questions if not question.is_test]

    @property
    def max_score(self) -> float:
        return sum(question.points or 0.0 for question in self.questions)

    @property
    def graded_rows(self) -> list[StudentScore]:
        return [row for row in self.rows if not row.rejection_reason]


def derive_score_table(
    lab: str,
    questions: Sequence[Question],
    submissions: Mapping[str, Submission],
    outcomes: Mapping[str, GradingOutcome],
    scores: Mapping[AnswerKey, QuestionScore],
    deadline: Deadline,
) -> ScoreTable:
    """Return a row for each of `submissions`. A stale or incomplete outcome gives no score."""
    table = ScoreTable(lab, [q for q in questions if q.points is not None], [], deadline)
    for student, submission in submissions.items():
        row = StudentScore(submission, outcomes.get(student, GradingOutcome()))
        table.rows.append(row)
        if row.outcome.digest not in ("", submission.digest):
            row.outcome = GradingOutcome(NOTEBOOK_CHANGED_MESSAGE)
        row.rejection_reason = submission.rejection_reason or row.outcome.rejection_reason
        if not all((student, question.cell) in scores for question in table.questions):
            row.rejection_reason = row.rejection_reason or NOT_GRADED_YET_MESSAGE
        if not row.rejection_reason:
            keys = (AnswerKey(student, question.cell) for question in questions)
            row.question_scores = {key.cell: scores[key] for key in keys if key in scores}
        row.submitted_at = deadline.submission_times.get(student)
        row.overdue = deadline.get_time_overdue(student)
        row.penalty = deadline.compute_penalty(student, row.points_earned, table.max_score)
    return table
