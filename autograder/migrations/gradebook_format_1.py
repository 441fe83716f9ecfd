"""Gradebook version 1 to 2: converts stored results and formgrader's scores to `optlab_*` rows.

Version 1 kept manual grades only in nbgrader's tables, and copied them between identical notebooks.
Every score and comment is preserved. The old files in records/ are read but not modified.
"""

import hashlib
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from typing import Any

from autograder.bundle import Bundle
from autograder.common.files import load_attached_files, read_record
from autograder.course import Course, CourseError
from autograder.gradebook.models import (
    UNBOUND_FINGERPRINT,
    AnswerKey,
    AutogradeResult,
    GradingOutcome,
    ManualGrade,
)
from autograder.gradebook.nbgrader_tables import GradeFields
from autograder.gradebook.scores import QuestionScore
from autograder.gradebook.submissions import Submission, load_submissions
from autograder.gradebook.sync import GradebookSession, open_gradebook
from autograder.notebook.cells import get_exercise_name, get_grade_id
from autograder.notebook.parsing import SubmissionRejectedError, read_notebook
from autograder.notebook.questions import Question, list_questions
from autograder.repair.fingerprints import attach_result
from autograder.repair.rebuild import repair_submission

type FieldsByAnswer = dict[AnswerKey, GradeFields]

# The `GradeFields` field for each nbgrader column in passed_on.json.
FIELDS_BY_COLUMN = {
    "manual_score": "manual_score",
    "extra_credit": "extra_credit",
    "manual_comment": "comment",
}
STALE_GRADE_NOTE = "It was regraded after this mark was given."
COPIED_TO_BLANK_NOTE = "This mark or comment was copied from another student's blank answer."


def migrate_grades(course: Course, lab: str) -> None:
    with open_gradebook(course, lab) as session:
        max_scores = session.nbgrader_tables.get_max_scores()
    questions, bundle = [], None
    if max_scores:  # the lab has been released
        release_path = course.get_release_path(lab)
        path = release_path if release_path.is_file() else course.get_source_path(lab)
        cells = read_notebook(path).cells
        questions = [replace(q, points=max_scores.get(q.cell)) for q in list_questions(cells)]
        with suppress(CourseError):  # without a bundle, grades stay unbound until the next grading
            bundle = Bundle.of(course, lab)
    outcomes, changed_students = {}, set()
    for student, submission in load_submissions(course, lab).items():
        if outcome := _read_legacy_outcome(course, lab, submission, bundle):
            outcomes[student] = outcome
            if outcome.rejection_reason or outcome.digest != submission.digest:
                changed_students.add(student)
    with open_gradebook(course, lab) as session:
        if session.repository.get_setting("version"):  # a concurrent command has migrated it
            return
        session.repository.set_setting("version", 2)
        session.repository.set_questions(questions)
        fields = session.nbgrader_tables.get_grade_fields(questions)
        for student, outcome in outcomes.items():
            _add_automatic_scores(student, outcome, questions, fields)
            session.repository.set_outcome(student, outcome)
        _convert_manual_grades(course, session, fields, changed_students)
        _convert_dropped_cells(course, session)
        session.write_formgrader_scores()


def _read_legacy_outcome(
    course: Course, lab: str, submission: Submission, bundle: Bundle | None
) -> GradingOutcome | None:
    """Return the stored outcome, with its answers if the graded notebook is still in submitted/."""
    student, path = submission.student, course.get_submission_path(submission.student, lab)
    record = read_record(course.get_records_directory(lab) / "outcomes" / f"{student}.json")
    if record is None:
        return None
    outcome = GradingOutcome(
        record["refusal"], record["authors"], record["repairs"], record["digest"], record["basis"]
    )
    if submission.rejection_reason:
        return outcome
    data = path.read_bytes()
    if hashlib.sha256(data).hexdigest() != record["digest"]:
        return outcome
    outcome.digest = submission.digest  # unlike version 1's, it covers the attached files
    if bundle and not outcome.rejection_reason:
        with suppress(SubmissionRejectedError):
            outcome.answers = repair_submission(bundle, data, load_attached_files(path)).answers
        autograded_path = course.get_autograded_path(student, lab)
        cells = read_notebook(autograded_path).cells if autograded_path.is_file() else []
        diagnoses = {get_grade_id(cell): cell.metadata.get("diagnosis", "") for cell in cells}
        for cell, answer in outcome.answers.items():
            mistake = record["mistakes"].get(get_exercise_name(cell), "")
            result = AutogradeResult(0.0, diagnoses.get(cell, ""), mistake)
            outcome.answers[cell] = replace(answer, result=result)
    return outcome


def _add_automatic_scores(
    student: str, outcome: GradingOutcome, questions: list[Question], fields: FieldsByAnswer
) -> None:
    """Set each test's share in `outcome` from `fields`. Drop tests with no score, as ungraded."""
    unscored_answers, outcome.answers = outcome.answers, {}
    for question in questions:
        answer = unscored_answers.get(question.cell)
        points = fields.get(AnswerKey(student, question.cell), GradeFields()).automatic_score
        if answer and not question.is_test:
            outcome.answers[question.cell] = replace(answer, result=None)
        elif answer and answer.result and points is not None:
            result = replace(answer.result, share=points / (question.points or 1.0))
            outcome.answers[question.cell] = attach_result(answer, result)


def _convert_manual_grades(
    course: Course, session: GradebookSession, fields: FieldsByAnswer, changed_students: set[str]
) -> None:
    """Store entered values as manual grades, and copied values only if they cannot be derived."""
    repository = session.repository
    copied_values = _find_copied_values(course, session, fields)
    for key, values in copied_values.items():  # so that they are not imported as edits
        repository.set_last_synced_fields(key, GradeFields(**values))
    session.import_formgrader_edits()
    _restrict_grade_sharing(course, session)

    grades = {
        AnswerKey(grade.student, grade.cell): grade for grade in repository.get_manual_grades()
    }
    for key, score in session.get_question_scores().items():
        stored_grade = grades.get(key, ManualGrade(*key, score.answer.fingerprint))
        legacy_fields, has_changed = fields.get(key, GradeFields()), key.student in changed_students
        grade = _apply_legacy_fields(stored_grade, score, legacy_fields, has_changed)
        if score.answer.is_blank and key in copied_values:
            grade = replace(grade, share=grade.share or 0.0, review=COPIED_TO_BLANK_NOTE)
        if grade != stored_grade:
            repository.add_manual_grade(grade)


def _get_students_by_notebook_id(session: GradebookSession) -> dict[str, str]:
    rows = session.nbgrader_tables.get_submissions()
    return {row.notebook_id: student for student, row in rows.items()}


def _find_copied_values(
    course: Course, session: GradebookSession, fields: FieldsByAnswer
) -> dict[AnswerKey, dict[str, Any]]:
    """Return the values that version 1 copied, and update them in `fields` from their sources."""
    students = _get_students_by_notebook_id(session)
    record = read_record(course.get_records_directory(session.lab) / "passed_on.json") or {}
    copied_values: dict[AnswerKey, dict[str, Any]] = {}
    for cell_and_column, copies in record.items():
        cell, _, column = cell_and_column.rpartition(".")
        for notebook_id, (source_id, value) in copies.items():
            key, field = AnswerKey(students.get(notebook_id, ""), cell), FIELDS_BY_COLUMN[column]
            if key in fields and getattr(fields[key], field) == value:
                copied_values.setdefault(key, {})[field] = value
                source = fields.get(AnswerKey(students.get(source_id, ""), cell), fields[key])
                fields[key] = fields[key]._replace(**{field: getattr(source, field)})
    return copied_values


def _restrict_grade_sharing(course: Course, session: GradebookSession) -> None:
    """Share a grade only as version 1 did: for written answers, between identical notebooks."""
    submissions, notebooks_by_group = load_submissions(course, session.lab), defaultdict(set)
    for key, answer in session.repository.get_answers().items():
        if submission := submissions.get(key.student):
            notebooks_by_group[key.cell, answer.group_key].add(submission.content_fingerprint)
    test_cells = {question.cell for question in session.get_questions() if question.is_test}
    for grade in session.repository.get_manual_grades():
        spans_notebooks = len(notebooks_by_group[grade.cell, grade.group_key]) > 1
        if grade.group_key and (grade.cell in test_cells or spans_notebooks):
            session.repository.add_manual_grade(replace(grade, group_key=""))


def _apply_legacy_fields(
    grade: ManualGrade, score: QuestionScore, legacy: GradeFields, has_changed: bool
) -> ManualGrade:
    """Return `grade` with each value of `legacy` that the derived `score` does not reproduce."""
    if legacy.manual_score is not None:
        is_stale = legacy.needs_manual_grade or has_changed
        if is_stale or score.to_points(score.manual_share) != round(legacy.manual_score, 10):
            share = legacy.manual_score / (score.question.points or 1.0)
            grade = replace(grade, share=share, review=STALE_GRADE_NOTE if is_stale else "")
    has_score, has_extra = legacy.manual_score is not None, legacy.extra_credit is not None
    if score.extra_credit != legacy.extra_credit and (has_extra or has_score):
        grade = replace(grade, extra=legacy.extra_credit or 0.0)
    if score.comment != legacy.comment and (legacy.comment or has_score):
        grade = replace(grade, comment=legacy.comment)
    return grade


def _convert_dropped_cells(course: Course, session: GradebookSession) -> None:
    """Store the grades in set_aside.json unbound, so that they apply if their cells return."""
    students = _get_students_by_notebook_id(session)
    record = read_record(course.get_records_directory(session.lab) / "set_aside.json") or {}
    current_cells = {name for q in session.get_questions() for name in (q.cell, q.comment_cell)}
    for cell in {name.removesuffix(" comments") for name in record} - current_cells:
        if f"check_{cell}" in record:
            continue  # an exercise's comments are stored with the grades of its test
        cell_record = record.get(cell, {})
        comments = record.get(f"{get_exercise_name(cell)} comments", {})
        for notebook_id, student in students.items():
            points, extra = cell_record.get("marks", {}).get(notebook_id, (None, None))
            share = None if points is None else points / cell_record["out of"]
            empty_grade = ManualGrade(student, cell, UNBOUND_FINGERPRINT)
            grade = replace(
                empty_grade, share=share, extra=extra, comment=comments.get(notebook_id)
            )
            if grade != empty_grade:
                session.repository.add_manual_grade(grade)
