"""Reads and writes records/LAB/submissions.json, and keeps it consistent with submitted/."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from enum import StrEnum, auto
from pathlib import Path
from typing import NamedTuple

import dateutil.parser
from pydantic import TypeAdapter, ValidationError, with_config

from autograder.common.dates import to_utc
from autograder.common.files import (
    TIMESTAMP_FILENAME,
    compute_submission_digest,
    find_attached_files,
    get_rejection_reason,
    load_attached_files,
    read_record,
    write_atomically,
    write_record,
)
from autograder.common.names import NameIndex
from autograder.course import Course, CourseError
from autograder.notebook.cells import compute_content_fingerprint
from autograder.notebook.parsing import parse_cells_or_empty

# The JSON key of each `Submission` field that is stored under another name.
STORED_KEYS = {
    "origin_path": "origin",
    "is_late": "late",
    "rejection_reason": "refusal",
    "lms_name": "system",
    "attachment_id": "attachment",
    "download_path": "download",
    "received_digest": "received",
    "received_timestamps": "dated",
    "content_fingerprint": "content",
    "submitted_at_iso": "sent",
    "has_manual_timestamp": "is_timed_by_hand",
    "stat_signature": "stamp",
    "excluded_digests": "set_aside",
}


class Member(NamedTuple):
    """A person on a grade sheet who receives the score of a submission."""

    name: str
    email: str  # empty if the sheet has none
    has_namesake: bool
    lms_id: str = ""  # set for the member of a group, if it is the same in every lab


class DownloadResult(StrEnum):
    """What the downloads since the last new time in a grade sheet did to a submission."""

    NONE = auto()  # there was no download
    UNCHANGED = auto()
    REPLACED = auto()  # the graded file is the student's last upload
    IGNORED = auto()  # the last upload was unusable, so an earlier one is graded


class VersionTimestamps(NamedTuple):
    """Values that order the versions of a submission, most reliable first. 0 means unknown."""

    submitted_at: float = 0.0  # according to the LMS
    attachment_id: int = 0  # increases with each upload
    modified_at: float = 0.0  # `submitted_at` if known, otherwise the file's time
    downloaded_at: float = 0.0

    def compare_to(self, other: VersionTimestamps) -> float:
        """Return the first non-zero difference of fields known in both: positive if newer."""
        return next((a - b for a, b in zip(self, other, strict=True) if a and b and a != b), 0.0)


@with_config(alias_generator=lambda name: STORED_KEYS.get(name, name), extra="forbid")
@dataclass
class Submission:
    """The record of one student's submission for one lab."""

    student: str  # the id in nbgrader and in directory names
    name: str
    origin_path: str  # of the selected file, inside the download
    digest: str = ""  # `compute_submission_digest` of the files in submitted/
    is_late: bool = False  # as flagged by the LMS
    rejection_reason: str = ""  # empty if the submission can be graded
    notes: list[str] = field(default_factory=list)  # on file selection, for report and feedback
    lms_name: str = ""  # `LmsAdapter.name`; empty for plain files
    lms_id: str = ""  # of the user, participant or group
    attachment_id: int = 0  # the LMS's id for the selected file
    download_path: str = ""  # the zip or directory that it came from
    received_digest: str = ""  # of the newest version in any download
    received_timestamps: VersionTimestamps = field(default_factory=VersionTimestamps)
    content_fingerprint: str = ""  # equal for identical copies; see `compute_content_fingerprint`
    submitted_at_iso: str = ""  # UTC; empty if unknown
    has_manual_timestamp: bool = False  # set by `optlab sent`
    stat_signature: str = ""  # sizes and times of the files when they were last read
    aliases: list[str] = field(default_factory=list)  # names merged into this student
    excluded_digests: list[str] = field(default_factory=list)  # notebooks that a merge discarded
    members: list[Member] = field(default_factory=list)  # from the last exported grade sheet
    is_group: bool = False
    is_removed: bool = False
    # These three are naive local times unless their source had a zone. Empty if unknown.
    stated_time_iso: str = ""  # the source of `submitted_at_iso`
    sheet_time_iso: str = ""  # of the last upload, according to the exported grade sheets
    sheet_due_iso: str = ""  # the due date or extension in the last exported grade sheet
    last_downloaded_at: float = 0.0  # POSIX time; also of a download whose file was not used
    download_result: DownloadResult = DownloadResult.NONE
    needs_download: bool = False  # a grade sheet showed an upload that no download has

    @property
    def downloaded_at(self) -> float:
        """The POSIX time of the newest download that had this student, or 0 if unknown."""
        return max(self.last_downloaded_at, self.received_timestamps.downloaded_at)

    @property
    def submitted_at(self) -> datetime | None:
        return datetime.fromisoformat(self.submitted_at_iso) if self.submitted_at_iso else None

    @property
    def has_anonymous_id(self) -> bool:
        """Whether `lms_id` is a placeholder that changes when anonymous grading ends."""
        return self.lms_name == "canvas" and self.lms_id.startswith("anon_")


SUBMISSION_LIST = TypeAdapter(list[Submission])


def build_student_index(submissions: Iterable[Submission]) -> NameIndex[str]:
    """Return an index from the names, ids and aliases in `submissions` to student ids."""
    index = NameIndex[str]()
    for submission in submissions:
        # The id that the student would have if the LMS's download had been collected first.
        name_with_id = f"{submission.name} {submission.lms_id}"
        student = submission.student
        index.add(student, submission.name, student, name_with_id, *submission.aliases)
    return index


def find_matching_student_ids(query: str, submissions: Collection[Submission]) -> list[str]:
    """Return the sorted ids that match `query`: by id, else by exact name, else by variant."""
    return sorted(
        {s.student for s in submissions if query == s.student}
        or {s.student for s in submissions if query in (s.name, *s.aliases)}
        or build_student_index(submissions).find_matches(query)
    )


def find_student(query: str, submissions: Collection[Submission]) -> str | None:
    """Return the id that matches `query`, or `None`. Raise `CourseError` if several match."""
    students = find_matching_student_ids(query, submissions)
    if len(students) > 1:
        raise CourseError(f"{query} is ambiguous: it could be {' or '.join(students)}. Use an id.")
    return students[0] if students else None


def _get_records_path(course: Course, lab: str) -> Path:
    return course.get_records_directory(lab) / "submissions.json"


def save_submissions(course: Course, lab: str, submissions: dict[str, Submission]) -> None:
    records = SUBMISSION_LIST.dump_python(list(submissions.values()), by_alias=True)
    write_record(_get_records_path(course, lab), records)


def _read_stored_submissions(path: Path) -> list[Submission]:
    try:
        return SUBMISSION_LIST.validate_python(read_record(path) or [])
    except ValidationError as error:
        detail = error.errors()[0]
        location = ".".join(map(str, detail["loc"]))
        raise CourseError(
            f"{path} is damaged at data.{location}: {detail['msg']}. "
            "Restore it, or delete it and grade again."
        ) from error


def load_submissions(
    course: Course, lab: str, include_removed: bool = False
) -> dict[str, Submission]:
    """Return the submissions for `lab` by student id, including manual changes to submitted/."""
    submissions = {s.student: s for s in _read_stored_submissions(_get_records_path(course, lab))}
    # A directory with one of these names may have been copied to a safe id.
    plain_names = {s.name for s in submissions.values() if not s.lms_name}
    for directory in course.root.glob("submitted/*"):
        student = directory.name
        if student not in submissions and student not in plain_names:
            submissions[student] = Submission(student, student, f"{student}/{lab}/{lab}.ipynb")

    loaded = {}
    for student, submission in sorted(submissions.items()):
        notebook_path = course.get_submission_path(student, lab)
        has_notebook = notebook_path.is_file()
        if has_notebook:
            refresh_submission(submission, notebook_path)
        is_included = include_removed or not submission.is_removed
        if is_included and (has_notebook or submission.rejection_reason):
            loaded[student] = submission
    return loaded


def refresh_submission(submission: Submission, notebook_path: Path) -> None:
    """Update `submission` from its files, which are read only if their size or time changed."""
    timestamp_path = notebook_path.with_name(TIMESTAMP_FILENAME)
    paths = [notebook_path, *find_attached_files(notebook_path).values()]
    if timestamp_path.is_file():
        paths.append(timestamp_path)
    stats = [path.lstat() for path in paths]
    signature = " ".join(f"{s.st_size}:{s.st_mtime_ns}:{s.st_ctime_ns}" for s in stats)
    if signature == submission.stat_signature:
        return
    submission.stat_signature = signature
    submission.rejection_reason = get_rejection_reason(
        stats[0].st_size, notebook_path.is_symlink(), notebook_path.name
    )
    data = b"" if submission.rejection_reason else notebook_path.read_bytes()
    submission.digest = compute_submission_digest(data, load_attached_files(notebook_path))
    submission.content_fingerprint = compute_content_fingerprint(parse_cells_or_empty(data))
    previous_time, submission.submitted_at_iso = submission.submitted_at_iso, ""
    if timestamp_path.is_file():
        submitted_at = parse_timestamp(timestamp_path.read_bytes(), str(timestamp_path))
        submission.submitted_at_iso = submitted_at.isoformat()
    if submission.submitted_at_iso != previous_time:  # timestamp.txt was edited
        submission.stated_time_iso = ""


def parse_timestamp(data: bytes, filename: str) -> datetime:
    """Return the UTC time in nbgrader's timestamp.txt, which is UTC unless it has an offset."""
    try:
        time = dateutil.parser.parse(data.decode().strip())  # the parser that nbgrader uses
    except (ValueError, OverflowError) as error:
        raise CourseError(
            f"Invalid timestamp in {filename}: expected a time such as '2027-03-05 17:00:00 UTC', "
            f"got {data[:40].decode(errors='replace')!r}. Correct the file or delete it."
        ) from error
    return to_utc(time) if time.tzinfo else time


def store_submission_time(
    submission: Submission, notebook_path: Path, time: datetime | None, zone: tzinfo | None
) -> None:
    """Write `time`, which is in `zone` if naive, to timestamp.txt and to `submission`.

    A `time` of `None` deletes the file.
    """
    path = notebook_path.with_name(TIMESTAMP_FILENAME)
    if time is None:
        path.unlink(missing_ok=True)
        submission.stated_time_iso = submission.submitted_at_iso = ""
    else:
        utc_time = to_utc(time, zone)
        write_atomically(path, f"{utc_time} UTC".encode())
        submission.stated_time_iso = time.isoformat()
        submission.submitted_at_iso = utc_time.isoformat()
