"""Synchronises the `optlab_*` tables with nbgrader's tables, which formgrader shows and edits.

Formgrader's edits are imported as manual grades, and the derived scores are written back. A write
must follow an import in the same transaction, or it would overwrite the edits made in between.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta, tzinfo

from nbgrader.preprocessors import AssignLatePenalties

from autograder.common.dates import parse_time
from autograder.common.files import require_format_version
from autograder.course import Course
from autograder.gradebook.database import open_transaction
from autograder.gradebook.lateness import Deadline, LatePlugin, load_time_zone
from autograder.gradebook.models import (
    UNBOUND_FINGERPRINT,
    AnswerKey,
    AutogradeResult,
    GradingOutcome,
    ManualGrade,
    SubmittedAnswer,
)
from autograder.gradebook.nbgrader_tables import GradeFields, NbgraderTables
from autograder.gradebook.repository import LabRepository
from autograder.gradebook.scores import (
    QuestionScore,
    ScoreTable,
    derive_question_scores,
    derive_score_table,
)
from autograder.gradebook.submissions import Submission, find_matching_student_ids, load_submissions
from autograder.notebook.questions import Question

GRADEBOOK_VERSION = 3
FORMGRADER_MARKER = "formgrader"


@contextmanager
def open_gradebook(course: Course, lab: str) -> Iterator[GradebookSession]:
    """Yield a session for `lab`. It commits on success, and rolls back on an exception."""
    with open_transaction(course) as db:
        session = GradebookSession(db, lab)
        version = session.repository.get_setting("version", 1)
        require_format_version(course.gradebook_path, version, GRADEBOOK_VERSION)
        yield session


def read_score_table(course: Course, lab: str) -> ScoreTable:
    """Return the current scores of `lab`, and write them and the penalties to nbgrader's tables."""
    submissions = load_submissions(course, lab)
    with open_gradebook(course, lab) as session:
        session.import_formgrader_edits()
        deadline = session.get_deadline(submissions, load_time_zone(course, lab))
        if deadline.due and deadline.daily_penalty_rate is None:
            deadline.plugin = load_late_penalty_plugin(course)
        scores = session.write_formgrader_scores()
        questions, outcomes = session.get_questions(), session.repository.get_outcomes()
        table = derive_score_table(lab, questions, submissions, outcomes, scores, deadline)
        session.sync_submission_rows(table)
    return table


def load_late_penalty_plugin(course: Course) -> LatePlugin:
    preprocessor = AssignLatePenalties(config=course.load_config())
    preprocessor.init_plugin()
    return preprocessor.plugin_inst.late_submission_penalty


class GradebookSession:
    """One transaction on a lab. An optional `student` or `cell` filters the rows, for speed."""

    def __init__(self, db: sqlite3.Connection, lab: str) -> None:
        self.db, self.lab, self.repository = db, lab, LabRepository(db, lab)

    @property
    def nbgrader_tables(self) -> NbgraderTables:
        return NbgraderTables(self.db, self.lab)  # not cached: a release may create the lab's rows

    @property
    def has_changes(self) -> bool:
        return self.db.total_changes > 0

    def get_questions(self, cell: str = "") -> list[Question]:
        return [q for q in self.repository.get_questions() if cell in ("", q.cell)]

    def get_question_scores(
        self, cell: str = "", student: str = ""
    ) -> dict[AnswerKey, QuestionScore]:
        repository = self.repository
        answers = repository.get_answers(student, cell)
        grades = []
        if student:  # the grades of identical answers apply too
            for group_key in {answer.group_key for answer in answers.values()} - {""}:
                grades += repository.get_manual_grades(cell=cell, group_key=group_key)
        grades += repository.get_manual_grades(student, cell)
        questions, rubrics = self.get_questions(cell), repository.get_rubrics()
        return derive_question_scores(questions, answers, grades, rubrics)

    def import_formgrader_edits(self, student: str = "", cell: str = "") -> None:
        """Store a manual grade for each change in nbgrader's tables since the last sync."""
        questions = {question.cell: question for question in self.get_questions(cell)}
        last_synced = self.repository.get_last_synced_fields(student, cell)
        current_fields = self.nbgrader_tables.get_grade_fields(questions.values(), student)
        for key, current in sorted(current_fields.items()):
            previous = GradeFields(*last_synced.get(key, ()))
            if current != previous:
                self._import_grade_fields(key, questions[key.cell], previous, current)
                self.repository.set_last_synced_fields(key, current)

    def _import_grade_fields(
        self, key: AnswerKey, question: Question, previous: GradeFields, current: GradeFields
    ) -> None:
        def to_share(points: float | None) -> float | None:
            return None if points is None else points / (question.points or 1.0)

        answer = self.repository.get_answers(*key).get(key)
        if answer is None:  # nbgrader has a submission that optlab has not graded
            if current._replace(needs_manual_grade=False) == GradeFields():
                return
            automatic_share = to_share(current.automatic_score)
            result = None if automatic_share is None else AutogradeResult(automatic_share)
            answer = SubmittedAnswer(UNBOUND_FINGERPRINT, result=result)
            self.repository.set_answer(key, answer)

        stored_grades = self.repository.get_manual_grades(*key)
        grade = stored_grade = next(
            (stored for stored in stored_grades if stored.fingerprint == answer.fingerprint),
            ManualGrade(*key, answer.fingerprint, answer.group_key),
        )
        if current.manual_score != previous.manual_score:
            share = to_share(current.manual_score)
            grade = replace(grade, share=share, items=(), review="", marker=FORMGRADER_MARKER)
        elif previous.needs_manual_grade and not current.needs_manual_grade:  # the Resolve button
            grade = replace(grade, review="")
            if answer.result and answer.result.review_reason and current.manual_score is None:
                grade = replace(grade, share=answer.result.share, marker=FORMGRADER_MARKER)
        if current.extra_credit != previous.extra_credit:
            grade = replace(grade, extra=current.extra_credit)
        if current.comment != previous.comment:
            grade = replace(grade, comment=current.comment)
        if grade != stored_grade:
            self.repository.add_manual_grade(grade)

    def write_formgrader_scores(self, cell: str = "") -> dict[AnswerKey, QuestionScore]:
        """Write the derived scores to nbgrader's tables, and return them."""
        scores, tables = self.get_question_scores(cell), self.nbgrader_tables
        last_synced = self.repository.get_last_synced_fields(cell=cell)
        requested_groups = set()  # formgrader requests one manual grade for identical answers
        for key, current in sorted(tables.get_grade_fields(self.get_questions(cell)).items()):
            desired = GradeFields()
            if score := scores.get(key):
                group = key.cell, score.answer.group_key or key.student
                desired = _to_grade_fields(score, is_first_in_group=group not in requested_groups)
                if score.needs_manual_grade:
                    requested_groups.add(group)
            if desired != current:
                tables.set_grade_fields(key, desired)
            if list(desired) != last_synced.get(key):
                self.repository.set_last_synced_fields(key, desired)
        return scores

    def sync_submission_rows(self, table: ScoreTable) -> None:
        """Copy formgrader's flags to `table`, and its times and penalties to nbgrader's tables."""
        tables = self.nbgrader_tables
        submission_rows = tables.get_submissions()
        for score in table.rows:
            if current := submission_rows.get(score.student):
                score.is_flagged = current.is_flagged
                desired = replace(
                    current,
                    submitted_at=score.submitted_at,
                    extension=table.deadline.extensions.get(score.student),
                    penalty=score.penalty or None,
                )
                if desired != current:
                    tables.update_submission(desired)

    def record_outcome(self, submission: Submission, outcome: GradingOutcome) -> None:
        """Store the `outcome` of `submission`. The scores are not written to nbgrader's tables."""
        student, tables = submission.student, self.nbgrader_tables
        self.import_formgrader_edits(student)  # they apply to the answers about to be replaced
        previous_outcome = self.repository.get_outcomes(student).get(student)
        self.repository.set_outcome(student, outcome)
        if outcome.rejection_reason:
            self.withdraw_submission(student)
            return
        tables.create_submission(student, submission.name)
        if previous_outcome and previous_outcome.digest not in ("", outcome.digest):
            tables.update_submission(
                replace(tables.get_submissions(student)[student], submitted_at=None)
            )

    def withdraw_submission(self, student: str) -> None:
        """Delete nbgrader's submission of `student`, but keep its manual grades and extension."""
        self.import_formgrader_edits(student)
        self.set_extension(student, self.get_extensions().get(student, timedelta()))
        self.nbgrader_tables.delete_submission(student)
        self.repository.delete_rows(student, "shown")

    def reassign_student(self, old_id: str, new_id: str, moves_submission: bool, name: str) -> None:
        """Move the grades of `old_id` to `new_id`, and with `moves_submission` its outcome."""
        repository, tables = self.repository, self.nbgrader_tables
        self.import_formgrader_edits()
        repository.reassign_rows(old_id, new_id, "mark")
        extensions, old_row = self.get_extensions(), tables.get_submissions(old_id).get(old_id)
        self.withdraw_submission(old_id)
        self.set_extension(old_id, timedelta())
        self.set_extension(new_id, max(extensions.get(s, timedelta()) for s in (old_id, new_id)))
        for table in ("outcome", "answer"):
            if moves_submission:
                repository.delete_rows(new_id, table)
                repository.reassign_rows(old_id, new_id, table)
            repository.delete_rows(old_id, table)
        if moves_submission and old_row:
            tables.create_submission(new_id, name)
            new_row = tables.get_submissions(new_id)[new_id]
            new_row.is_flagged, new_row.submitted_at = old_row.is_flagged, old_row.submitted_at
            tables.update_submission(new_row)
        tables.delete_student(old_id)
        self.write_formgrader_scores()

    def set_questions(self, questions: Iterable[Question]) -> None:
        """Store the `questions` of a new release, and rescale the scores to their points."""
        self.import_formgrader_edits()  # they are relative to the previous points
        self.repository.set_questions(questions)
        self.write_formgrader_scores()

    def get_extensions(self) -> dict[str, timedelta]:
        """Return optlab's extensions, which need no submission, overridden by nbgrader's."""
        stored = self.repository.get_setting("extensions", {})
        extensions = {student: timedelta(seconds=seconds) for student, seconds in stored.items()}
        rows = self.nbgrader_tables.get_submissions()
        return extensions | {
            student: row.extension for student, row in rows.items() if row.extension
        }

    def set_extension(self, student: str, extension: timedelta) -> None:
        stored = self.repository.get_setting("extensions", {})
        stored[student] = extension.total_seconds()
        self.repository.set_setting(
            "extensions", {key: value for key, value in stored.items() if value}
        )
        tables = self.nbgrader_tables
        for row in tables.get_submissions(student).values():
            tables.update_submission(replace(row, extension=extension))

    def get_deadline(self, submissions: Mapping[str, Submission], zone: tzinfo | None) -> Deadline:
        """Return the lab's deadline in `zone`, with the times and extensions of `submissions`."""
        tables = self.nbgrader_tables
        times = {student: row.submitted_at for student, row in tables.get_submissions().items()}
        times |= {student: s.submitted_at for student, s in submissions.items() if s.submitted_at}
        extensions, unmatched_names = self.get_extensions(), []
        for name in sorted(extensions.keys() - submissions.keys()):  # granted before submission
            if len(student_ids := find_matching_student_ids(name, submissions.values())) == 1:
                extensions.setdefault(student_ids[0], extensions[name])
            else:
                unmatched_names.append(name)
        return Deadline(
            tables.get_due_date(),
            self.repository.get_setting("share_a_day"),
            submission_times={student: time for student, time in times.items() if time},
            extensions=extensions,
            unmatched_extensions=unmatched_names,
            sheet_due_dates={
                student: due
                for student, submission in submissions.items()
                if (due := parse_time(submission.sheet_due_iso, zone=zone))
            },
            zone=zone,
        )


def _to_grade_fields(score: QuestionScore, is_first_in_group: bool) -> GradeFields:
    has_comment, has_grade = bool(score.question.comment_cell), score.question.points is not None
    needs_review = bool(score.review_note) and has_grade
    return GradeFields(
        automatic_score=score.to_points(score.automatic_share),
        manual_score=score.to_points(score.manual_share),
        extra_credit=score.extra_credit if has_grade else None,
        needs_manual_grade=(score.needs_manual_grade and is_first_in_group) or needs_review,
        comment=score.comment if has_comment else "",
        automatic_comment="No response." if score.answer.is_blank and has_comment else "",
    )
