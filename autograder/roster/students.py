"""`optlab student`: merges, renames, removes and restores students, and lists their history.

Each command identifies a student by id or name, and returns the message to print.
"""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from autograder.common.files import compute_submission_digest
from autograder.common.names import make_safe_id
from autograder.course import Course, CourseError
from autograder.gradebook.models import AnswerKey, SubmittedAnswer
from autograder.gradebook.scores import compute_manual_share
from autograder.gradebook.submissions import Submission, save_submissions
from autograder.gradebook.sync import GradebookSession
from autograder.lab_context import LabContext, open_labs
from autograder.lms.registry import ADAPTERS
from autograder.roster.records import (
    flatten_records,
    load_records,
    open_records,
    require_ids_by_lab,
    require_student,
)


def rename_student(course: Course, query: str, new_name: str) -> str:
    """Change the id of the student that `query` matches to the safe form of `new_name`."""
    with open_records(course) as (contexts, records_by_lab):
        old_id, new_id = require_student(query, records_by_lab), make_safe_id(new_name)
        other_ids = {record.student for record in flatten_records(records_by_lab)} - {old_id}
        if new_id.casefold() in map(str.casefold, other_ids):
            raise CourseError(
                f"The id {new_id} is already in use. "
                "To combine two students, use `optlab student merge`."
            )
        for lab, records in records_by_lab.items():
            if old_id in records and new_id != old_id:
                record = records[old_id]
                name = record.name if record.lms_name else new_name
                renamed = replace(record, student=new_id, name=name)
                _move_student(contexts[lab], records, old_id, renamed)
    return f"{old_id} is now {new_id}."


def merge_students(course: Course, target_query: str, source_query: str) -> str:
    """Merge the student `source_query` into the student `target_query`.

    If both submitted a lab, the target's submission counts unless only the source's was graded.
    """
    with open_records(course) as (contexts, records_by_lab):
        target_id = require_student(target_query, records_by_lab)
        source_id = require_student(source_query, records_by_lab)
        if target_id == source_id:
            raise CourseError(f"Expected two different students, but both names match {target_id}.")
        for lab, records in records_by_lab.items():
            _validate_merge(lab, [records[s] for s in (target_id, source_id) if s in records])
        lines = [f"{source_id} is now {target_id}."]
        for lab, records in records_by_lab.items():
            if source_id in records and target_id in records:
                lines.append(_merge_submissions(contexts[lab], records, target_id, source_id))
            elif source_id in records:
                moved = replace(records[source_id], student=target_id)
                _move_student(contexts[lab], records, source_id, moved)
    return "\n".join(lines)


def _validate_merge(lab: str, records: list[Submission]) -> None:
    for record in records:
        if record.is_removed:
            raise CourseError(f"{record.student} is removed. Use `optlab student restore` first.")
    if len(records) == 2 and all(r.lms_name and not r.has_anonymous_id for r in records):
        target, source = records
        raise CourseError(
            f"In {lab}, {ADAPTERS[target.lms_name].display_name} has {target.student} and "
            f"{source.student} as two people. To exclude one, use `optlab student remove`."
        )


def _merge_submissions(
    context: LabContext, records: dict[str, Submission], target_id: str, source_id: str
) -> str:
    """Keep one of the two submissions for the lab and archive the other. Return a message."""
    course, lab = context.course, context.lab
    keeps_source = (
        course.get_autograded_path(source_id, lab).is_file()
        and not course.get_autograded_path(target_id, lab).is_file()
    )
    kept, discarded = records[target_id], records[source_id]
    if keeps_source:
        kept, discarded = discarded, kept
    aliases = [*kept.aliases, *discarded.aliases, discarded.name]
    merged = replace(kept, student=target_id, aliases=aliases)
    notebook_path = course.get_submission_path(discarded.student, lab)
    if discarded.digest != kept.digest and notebook_path.is_file():
        digest = compute_submission_digest(notebook_path.read_bytes(), {})
        merged.excluded_digests = [*kept.excluded_digests, digest]
    if discarded.lms_name:  # the LMS must still match, and its download must not count as new
        merged.name = discarded.name
        merged.lms_name, merged.lms_id = discarded.lms_name, discarded.lms_id
        merged.attachment_id, merged.is_late = discarded.attachment_id, discarded.is_late
        merged.received_digest = discarded.received_digest
        merged.received_timestamps = discarded.received_timestamps

    archive_directory = _find_unused_path(
        course.get_versions_directory(target_id, lab) / discarded.student
    )
    _move_if_exists(notebook_path.parent, archive_directory)
    for get_path in (course.get_autograded_path, course.get_feedback_path):
        shutil.rmtree(get_path(discarded.student, lab).parent, ignore_errors=True)
    _move_student(context, records, source_id, merged, moves_submission=keeps_source)
    return f"In {lab}, the work of {kept.student} counts. The other is kept in {archive_directory}."


def _move_student(
    context: LabContext,
    records: dict[str, Submission],
    old_id: str,
    new_record: Submission,
    moves_submission: bool = True,
) -> None:
    """Replace the record of `old_id` by `new_record`, and move the grades and files to its id."""
    course, lab = context.course, context.lab
    new_id, old_name = new_record.student, records.pop(old_id).name
    new_record.aliases = sorted({*new_record.aliases, old_id, old_name} - {new_id})
    records[new_id] = new_record
    with context.open_gradebook() as session:
        session.reassign_student(old_id, new_id, moves_submission, new_record.name)
        for get_path in (
            course.get_submission_path,
            course.get_autograded_path,
            course.get_feedback_path,
        ):
            lab_directory = get_path(old_id, lab).parent
            if moves_submission:
                _move_if_exists(lab_directory, get_path(new_id, lab).parent)
            student_directory = lab_directory.parent
            if student_directory.is_dir() and not any(student_directory.iterdir()):
                student_directory.rmdir()
        for version in course.get_versions_directory(old_id, lab).glob("*"):
            _move_if_exists(
                version,
                _find_unused_path(course.get_versions_directory(new_id, lab) / version.name),
            )
        save_submissions(course, lab, records)


def _move_if_exists(source: Path, target: Path) -> None:
    if source.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        source.rename(target)


def _find_unused_path(path: Path) -> Path:
    while path.exists():
        path = path.with_name(f"{path.name}+")
    return path


def remove_student(course: Course, query: str, lab: str | None) -> str:
    """Exclude a student from the results of `lab`, or of all labs. Files and grades are kept."""
    with open_records(course, lab) as (contexts, records_by_lab):
        ids_by_lab = require_ids_by_lab(query, records_by_lab)
        for lab_name, student in ids_by_lab.items():
            records_by_lab[lab_name][student].is_removed = True
            with contexts[lab_name].open_gradebook() as session:
                session.withdraw_submission(student)
                session.nbgrader_tables.delete_student(student)
            shutil.rmtree(course.get_feedback_path(student, lab_name).parent, ignore_errors=True)
    return f"Left out: {_format_ids(ids_by_lab)}. `optlab student restore` undoes this."


def restore_student(course: Course, query: str) -> str:
    """Undo `remove_student` in every lab."""
    with open_records(course) as (contexts, records_by_lab):
        ids_by_lab = require_ids_by_lab(query, records_by_lab)
        for lab, student in ids_by_lab.items():
            record = records_by_lab[lab][student]
            record.is_removed = False
            if course.get_autograded_path(student, lab).is_file():
                with contexts[lab].open_gradebook() as session:
                    session.nbgrader_tables.create_submission(student, record.name)
    return f"Put back: {_format_ids(ids_by_lab)}."


def _format_ids(ids_by_lab: dict[str, str]) -> str:
    return ", ".join(f"{student} in {lab}" for lab, student in ids_by_lab.items())


def format_grade_history(course: Course, query: str) -> str:
    """Return a line for each manual grade given to the student's answers or to identical ones."""
    lines: list[str] = []
    with open_labs(course, course.labs, lock=False) as contexts:
        for lab, student in require_ids_by_lab(query, load_records(course, contexts)).items():
            with contexts[lab].open_gradebook() as session:
                lines += _iter_history_lines(session, student)
    return "\n".join(lines) or f"{query} has no hand marks."


def _iter_history_lines(session: GradebookSession, student: str) -> Iterator[str]:
    answers, rubrics = session.repository.get_answers(student), session.repository.get_rubrics()
    for grade, time in session.repository.iter_grade_history():
        answer = answers.get(AnswerKey(student, grade.cell), SubmittedAnswer(""))
        if grade.student == student:
            origin = "" if grade.fingerprint == answer.fingerprint else " (another version)"
        elif grade.group_key and grade.group_key == answer.group_key:
            origin = f" (the copy of {grade.student})"
        else:
            continue
        share = compute_manual_share(grade.share, grade.items, rubrics.get(grade.cell, ()))
        summary = "no mark" if share is None else f"{share:.0%} by {grade.marker}"
        yield f"{time} {session.lab} {grade.cell}{origin}: {summary}. {grade.comment or ''}".strip()
