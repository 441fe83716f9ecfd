"""Adds the submissions in a zip, a directory or a single notebook to the course."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from autograder.bundle import read_released_notebooks
from autograder.common.files import compute_submission_digest
from autograder.common.names import make_safe_id
from autograder.course import Course, CourseError
from autograder.gradebook.submissions import (
    Submission,
    find_student,
    load_submissions,
    save_submissions,
)
from autograder.intake.directories import is_generic_name, strip_extensions
from autograder.intake.download import DownloadEntry, list_download_entries
from autograder.intake.identity import assign_student_ids
from autograder.intake.selection import NotebookSelection, NotebookSelector
from autograder.intake.submitters import (
    Upload,
    UploadsBySubmitter,
    assign_to_submitter,
    group_by_submitter,
)
from autograder.intake.versions import SubmissionVersionStore
from autograder.lms.filenames import Submitter

MIN_NOTEBOOKS_FOR_LAB_CHECK = 3


def collect_submissions(
    course: Course, lab: str, source: Path | None, students: Collection[str] = ()
) -> list[Submission]:
    """Store the submissions in `source`, and return their records.

    `source` defaults to the course's submitted/ directory. `students` selects students by id or
    name, or names the author of a single notebook.
    """
    course.require_lab(lab)
    submitted_directory = course.root / "submitted"
    submitted_directory.mkdir(exist_ok=True)
    source = Path(source or submitted_directory).resolve()
    if not source.exists():
        raise CourseError(f"{source} does not exist.")
    if course.root.is_relative_to(source):
        raise CourseError(
            f"{source} contains the course itself. Expected a zip or directory of submissions."
        )
    selector = NotebookSelector(lab, read_released_notebooks(course))
    store = SubmissionVersionStore(course, lab, source, selector, force_replace=bool(students))
    # A directory that was created manually with an unsafe name is collected again, to a safe id.
    records = {
        student: record
        for student, record in load_submissions(course, lab, include_removed=True).items()
        if record.download_path or make_safe_id(student) == student
    }

    with tempfile.TemporaryDirectory() as temporary_directory:
        entries = list_download_entries(source, Path(temporary_directory))
        uploads = _group_entries(store, entries, records, students)
        directory_names = [path.name for path in submitted_directory.iterdir()]
        names_are_ids = store.is_in_place or bool(students)
        ids = assign_student_ids(uploads, records, directory_names, names_are_ids)
        updated_records = _register_submitters(records, ids, source)
        uploads_by_student: dict[str, list[Upload]] = defaultdict(list)
        for submitter, student in ids.items():
            if students or not _is_excluded_by_merge(uploads[submitter], updated_records[student]):
                uploads_by_student[student] += uploads[submitter]
        selected_ids = set(uploads_by_student)
        if students:
            selected_ids = _find_students(
                students, [updated_records[s] for s in selected_ids], source
            )
        selections = {
            student: selector.select_notebook(uploads_by_student[student])
            for student in sorted(selected_ids)
        }
        if not store.is_in_place:
            _reject_wrong_lab(selections.values(), lab, source)
        # Save the ids first, so that a run that is killed cannot give a student a second id.
        records |= {student: updated_records[student] for student in selections}
        save_submissions(course, lab, records)
        for student, selection in selections.items():
            store.store_selection(records[student], uploads_by_student[student], selection)
        save_submissions(course, lab, records)
    return [records[student] for student in selections]


def _group_entries(
    store: SubmissionVersionStore,
    entries: list[DownloadEntry],
    records: dict[str, Submission],
    students: Collection[str],
) -> UploadsBySubmitter:
    """Return `entries` by submitter, allowing for a source that is one student's files."""
    source, lab, known_names = store.source, store.lab, {*records, *students}
    if store.is_in_place:
        known_names |= {entry.parts[0] for entry in entries}
    uploads = group_by_submitter(entries, source, lab, store.course.labs, known_names)
    is_single_file = len(entries) == 1 and entries[0].parts == (source.name,)
    has_explicit_author = len(students) == 1 and is_single_file
    if store.is_in_place or (any(s.lms_name for s in uploads) and not has_explicit_author):
        return uploads
    if not uploads:
        raise CourseError(f"{source} contains no submission for {lab}.")

    # One student's notebook or copy of the hand-out may have no personal name in any path.
    names = [s.name for s, group in uploads.items() if any(u.entry.notebook_path for u in group)]
    names = names or [submitter.name for submitter in uploads]
    is_unnamed = len(names) == 1 and is_generic_name(names[0], lab)
    if len(students) == 1 and (is_unnamed or is_single_file):
        [query] = students
        name = find_student(query, records.values()) or query
        if any(submitter.lms_name and submitter.preferred_id == name for submitter in uploads):
            return uploads
    elif is_unnamed:
        name = strip_extensions(source.name) if source.is_file() else source.name
        if is_generic_name(name, lab):
            raise CourseError(
                f"Cannot determine the student from the name {source.name}. Pass --student."
            )
    else:
        return uploads
    return {Submitter(name): assign_to_submitter(entries, name)}


def _register_submitters(
    records: dict[str, Submission], ids: dict[Submitter, str], source: Path
) -> dict[str, Submission]:
    """Return a copy of `records` with new students added and LMS names and ids updated."""
    updated = dict(records)
    for submitter, student in ids.items():
        record = updated.get(student) or Submission(
            student, submitter.name, origin_path="", download_path=str(source)
        )
        if submitter.lms_name:
            aliases = list(record.aliases)
            if not record.lms_name and record.name != submitter.name:
                aliases.append(record.name)
            record = replace(
                record,
                name=submitter.name,
                lms_name=submitter.lms_name,
                lms_id=submitter.lms_id,
                aliases=aliases,
            )
        updated[student] = record
    return updated


def _is_excluded_by_merge(uploads: list[Upload], record: Submission) -> bool:
    """Return whether `uploads` has a notebook that `optlab student merge` discarded."""
    if not record.excluded_digests:
        return False
    paths = filter(None, (upload.entry.notebook_path for upload in uploads))
    return any(
        compute_submission_digest(path.read_bytes(), {}) in record.excluded_digests
        for path in paths
    )


def _find_students(queries: Collection[str], records: list[Submission], source: Path) -> set[str]:
    """Return the ids that `queries` match. Raise `CourseError` if a query matches no record."""
    ids = {query: find_student(query, records) for query in queries}
    if missing := sorted(query for query, student in ids.items() if student is None):
        raise CourseError(f"{source} contains no submission from {', '.join(missing)}.")
    return set(filter(None, ids.values()))


def _reject_wrong_lab(selections: Collection[NotebookSelection], lab: str, source: Path) -> None:
    """Raise `CourseError` if at most a tenth of the recognised notebooks are for `lab`."""
    counts = Counter(s.selected.summary.detected_lab for s in selections if s.selected)
    del counts[""]
    if counts.total() >= MIN_NOTEBOOKS_FOR_LAB_CHECK and counts[lab] <= counts.total() // 10:
        [(other_lab, _)] = counts.most_common(1)
        raise CourseError(
            f"{source.name} contains submissions for {other_lab}, expected {lab}. "
            "Nothing was changed."
        )
