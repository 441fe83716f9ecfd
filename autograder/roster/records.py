"""Loads, searches and edits the submission records of all labs."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from autograder.course import Course, CourseError
from autograder.gradebook.submissions import (
    Submission,
    find_matching_student_ids,
    find_student,
    load_submissions,
    save_submissions,
)
from autograder.lab_context import LabContext, open_labs

type RecordsByLab = dict[str, dict[str, Submission]]  # lab -> student id -> record


def load_records(course: Course, labs: Iterable[str]) -> RecordsByLab:
    """Return the records of `labs`, including removed students."""
    return {lab: load_submissions(course, lab, include_removed=True) for lab in labs}


@contextmanager
def open_records(
    course: Course, lab: str | None = None
) -> Iterator[tuple[dict[str, LabContext], RecordsByLab]]:
    """Open `lab`, or every lab if it is `None`, and yield the contexts and the records by lab.

    On success, save the records and publish the results.
    """
    with open_labs(course, [lab] if lab else course.labs) as contexts:
        records_by_lab = load_records(course, contexts)
        yield contexts, records_by_lab
        for name, records in records_by_lab.items():
            if records:
                save_submissions(course, name, records)
                contexts[name].publish_results()


def flatten_records(records_by_lab: RecordsByLab) -> list[Submission]:
    return [record for records in records_by_lab.values() for record in records.values()]


def require_student(query: str, records_by_lab: RecordsByLab) -> str:
    """Return the one student id that matches `query`, or raise `CourseError`."""
    student = find_student(query, flatten_records(records_by_lab))
    if student is None:
        raise CourseError(f"There is no submission from {query}. grades.csv lists the ids.")
    return student


def require_ids_by_lab(query: str, records_by_lab: RecordsByLab) -> dict[str, str]:
    """Return the id in each lab of the person that `query` matches, or raise `CourseError`.

    An LMS without stable user ids gives a person a different id in each lab.
    """
    all_records = flatten_records(records_by_lab)
    matching_ids = find_matching_student_ids(query, all_records)
    names = {record.name for record in all_records if record.student in matching_ids}
    ids_by_lab = {
        lab: {s for name in names for s in find_matching_student_ids(name, records.values())}
        for lab, records in records_by_lab.items()
    }
    if matching_ids and all(len(ids) <= 1 for ids in ids_by_lab.values()):
        return {lab: min(ids) for lab, ids in ids_by_lab.items() if ids}
    student = require_student(query, records_by_lab)  # there are namesakes, so use only the id
    return {lab: student for lab, records in records_by_lab.items() if student in records}
