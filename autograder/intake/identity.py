"""Maps each submitter to an existing student id, or to a new one that is unique in any case."""

import hashlib
from collections import Counter
from collections.abc import Collection, Mapping

from autograder.common.names import NameIndex
from autograder.gradebook.submissions import Submission, build_student_index
from autograder.intake.submitters import UploadsBySubmitter
from autograder.lms.filenames import Submitter


def assign_student_ids(
    uploads: UploadsBySubmitter,
    records: Mapping[str, Submission],
    directory_names: Collection[str],
    names_are_ids: bool,
) -> dict[Submitter, str]:
    """Return the student id of each submitter in `uploads`.

    `directory_names` are the entries of submitted/. If `names_are_ids`, a plain name that equals an
    existing id denotes that student.
    """
    ids = _match_exactly(uploads, records, names_are_ids)
    ids |= _match_across_sources(list(uploads), records.values(), ids)
    return ids | _generate_ids(uploads.keys() - ids.keys(), records.keys(), directory_names)


def _match_exactly(
    uploads: UploadsBySubmitter, records: Mapping[str, Submission], names_are_ids: bool
) -> dict[Submitter, str]:
    by_key = {Submitter(alias).key: s.student for s in records.values() for alias in s.aliases}
    by_key |= {Submitter(s.name, s.lms_name, s.lms_id).key: s.student for s in records.values()}
    # A file keeps its attachment id when anonymous grading ends.
    by_attachment = {s.attachment_id: s.student for s in records.values() if s.has_anonymous_id}
    ids = {}
    for submitter, own_uploads in uploads.items():
        record = records.get(submitter.name)
        attachment_ids = {upload.metadata.attachment_id for upload in own_uploads} - {0}
        if record and not submitter.lms_name and (record.lms_name or names_are_ids):
            ids[submitter] = record.student
        elif submitter.key in by_key:
            ids[submitter] = by_key[submitter.key]
        elif known_attachment_ids := by_attachment.keys() & attachment_ids:
            ids[submitter] = by_attachment[min(known_attachment_ids)]
    return ids


def _match_across_sources(
    submitters: list[Submitter],
    records: Collection[Submission],
    assigned_ids: Mapping[Submitter, str],
) -> dict[Submitter, str]:
    """Match plain files to LMS records by name, and the reverse, unless there is a namesake."""
    taken_ids = set(assigned_ids.values())
    available = [record for record in records if record.student not in taken_ids]
    plain_index = build_student_index(record for record in available if not record.lms_name)
    lms_index = build_student_index(record for record in available if record.lms_name)

    lms_names = {submitter.key: submitter.name for submitter in submitters if submitter.lms_name}
    lms_names |= {(s.lms_name, s.lms_id): s.name for s in records if s.lms_name}
    lms_users = NameIndex[tuple[str, str]]()
    for key, name in lms_names.items():
        lms_users.add(key, name)

    ids = {}
    for submitter in submitters:
        if submitter in assigned_ids:
            continue
        index = plain_index if submitter.lms_name else lms_index
        students = index.find_matches(submitter.preferred_id) if submitter.lms_name else set()
        if not students and not lms_users.has_namesakes(submitter.name):
            students = index.find_matches(submitter.name)
        if len(students) == 1:
            [ids[submitter]] = students
    match_counts = Counter(ids.values())
    return {submitter: student for submitter, student in ids.items() if match_counts[student] == 1}


def _generate_ids(
    submitters: Collection[Submitter],
    existing_ids: Collection[str],
    directory_names: Collection[str],
) -> dict[Submitter, str]:
    """Return new ids that are distinct on a case-insensitive file system."""
    taken_ids = {student.casefold() for student in existing_ids}
    directories = {name.casefold(): name for name in directory_names}
    ids_by_key: dict[tuple[str, str], str] = {}
    ids = {}
    # A submitter whose name is already a safe id has priority for that id.
    for submitter in sorted(submitters, key=lambda s: (s.preferred_id != s.name, s.key)):
        student = submitter.preferred_id
        folded = student.casefold()
        if folded in taken_ids or directories.get(folded, student) != student:
            student += "-" + hashlib.sha256(repr(submitter.key).encode()).hexdigest()[:6]
        ids[submitter] = ids_by_key.setdefault(submitter.key, student)
        taken_ids.add(student.casefold())
    return ids
