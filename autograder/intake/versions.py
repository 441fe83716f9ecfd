"""Keeps the newest version of each submission in submitted/, and archives the rest in records/."""

import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path

from autograder.common.files import (
    Files,
    compute_submission_digest,
    load_attached_files,
    write_atomically,
)
from autograder.course import Course
from autograder.gradebook.lateness import load_time_zone
from autograder.gradebook.submissions import (
    DownloadResult,
    Submission,
    VersionTimestamps,
    refresh_submission,
    store_submission_time,
)
from autograder.intake.directories import read_author_names
from autograder.intake.selection import (
    CandidateNotebook,
    NotebookSelection,
    NotebookSelector,
    read_attached_files,
)
from autograder.intake.submitters import Upload

MIN_RESUBMISSION_SECONDS = 3600  # a smaller difference in file times proves nothing


@dataclass
class SubmissionVersion:
    """A notebook and its attached files, from one download."""

    candidate: CandidateNotebook
    notebook: bytes
    attached_files: Files
    timestamps: VersionTimestamps

    @property
    def digest(self) -> str:
        return compute_submission_digest(self.notebook, self.attached_files)


@dataclass
class SubmissionVersionStore:
    """Stores the submissions of the download at `source` in the course."""

    course: Course
    lab: str
    source: Path
    selector: NotebookSelector
    force_replace: bool  # the instructor selected the students with --student

    @property
    def is_in_place(self) -> bool:
        """Whether `source` is the course's own submitted/ directory."""
        return self.source == (self.course.root / "submitted").resolve()

    def store_selection(
        self, record: Submission, uploads: list[Upload], selection: NotebookSelection
    ) -> None:
        """Install or archive the notebook of `selection`, and update `record` in place."""
        downloaded_at = self.source.stat().st_mtime
        is_new_download = not self.is_in_place and downloaded_at > record.downloaded_at
        result = self._store_version(record, uploads, selection)
        if is_new_download or result is DownloadResult.REPLACED:
            record.needs_download = False
            # An identical file does not undo what an earlier download did.
            if (
                result is not DownloadResult.UNCHANGED
                or record.download_result is DownloadResult.NONE
            ):
                record.download_result = result
        if is_new_download:
            record.last_downloaded_at = downloaded_at

    def _store_version(
        self, record: Submission, uploads: list[Upload], selection: NotebookSelection
    ) -> DownloadResult:
        notebook_path = self._get_notebook_path(record)
        has_current = notebook_path.is_file() and not record.rejection_reason
        candidate = selection.selected
        if candidate is None:
            if has_current:
                reason = f"a later download has nothing to grade. {selection.rejection_reason}"
                _add_kept_note(record, reason)
            else:
                self._record_origin(record, uploads[-1], selection.notes)
                record.rejection_reason = selection.rejection_reason
            return DownloadResult.IGNORED if has_current else DownloadResult.UNCHANGED

        files, file_notes = read_attached_files(candidate, uploads)
        if self._is_single_file(candidate) and has_current:
            # a corrected notebook still needs its modules
            files = load_attached_files(notebook_path)
        timestamps = self._get_timestamps(candidate.upload)
        version = SubmissionVersion(candidate, candidate.path.read_bytes(), files, timestamps)
        notes = selection.notes + file_notes
        is_older = timestamps.compare_to(record.received_timestamps) < 0
        if has_current and version.digest == record.digest:
            has_new_unusable = selection.unusable_uploads and not set(notes) <= set(record.notes)
            if not is_older and not (self.is_in_place and record.received_digest):
                self._record_origin(record, candidate.upload, notes or record.notes)
                self._record_receipt(record, version, is_replacement=False)
            is_ignored = has_new_unusable and not is_older
            return DownloadResult.IGNORED if is_ignored else DownloadResult.UNCHANGED
        if has_current and (reason := self._get_reason_to_keep_current(record, version)):
            _add_kept_note(record, reason)
            self._archive_version(record.student, version.notebook, files)
            is_ignored = not is_older and version.digest != record.received_digest
            return DownloadResult.IGNORED if is_ignored else DownloadResult.UNCHANGED

        is_manual_correction = self._is_manual_correction(record, version)
        self._record_origin(record, candidate.upload, notes)
        self._install_version(record, version, has_current)
        self._record_receipt(record, version, is_replacement=True)
        if is_manual_correction:
            return DownloadResult.UNCHANGED
        if any(
            upload.entry.received_at > candidate.upload.entry.received_at + MIN_RESUBMISSION_SECONDS
            for upload in selection.unusable_uploads
        ):
            return DownloadResult.IGNORED
        return DownloadResult.REPLACED

    def _get_notebook_path(self, record: Submission) -> Path:
        return self.course.get_submission_path(record.student, self.lab)

    def _is_single_file(self, candidate: CandidateNotebook) -> bool:
        return self.source == candidate.path

    def _get_timestamps(self, upload: Upload) -> VersionTimestamps:
        submitted_at = upload.metadata.submission_order
        return VersionTimestamps(
            submitted_at,
            upload.metadata.attachment_id,
            modified_at=submitted_at or upload.entry.received_at,
            downloaded_at=self.source.stat().st_mtime,
        )

    def _record_origin(self, record: Submission, upload: Upload, notes: list[str]) -> None:
        record.origin_path, record.notes = upload.entry.path, notes
        record.download_path = str(self.source)
        record.attachment_id = upload.metadata.attachment_id or record.attachment_id
        if upload.metadata.is_late is not None:
            record.is_late = upload.metadata.is_late

    def _is_manual_correction(self, record: Submission, version: SubmissionVersion) -> bool:
        """Return whether `version` keeps the time of the version that it corrects.

        Collecting the same download again then does not undo it.
        """
        return (bool(record.lms_name) and self._is_single_file(version.candidate)) or (
            self.force_replace and version.timestamps.compare_to(record.received_timestamps) < 0
        )

    def _record_receipt(
        self, record: Submission, version: SubmissionVersion, is_replacement: bool
    ) -> None:
        notebook_path = self._get_notebook_path(record)
        if not self._is_manual_correction(record, version):
            record.received_digest, record.received_timestamps = version.digest, version.timestamps
            if not self.is_in_place and (is_replacement or not record.submitted_at_iso):
                time = version.candidate.upload.metadata.submitted_at
                zone = load_time_zone(self.course, self.lab)
                store_submission_time(record, notebook_path, time, zone)
                record.has_manual_timestamp = False
        refresh_submission(record, notebook_path)

    def _get_reason_to_keep_current(self, record: Submission, version: SubmissionVersion) -> str:
        """Return why `version` must not replace the files in submitted/, or "" if it may."""
        if self.force_replace:
            return ""
        notebook_path = self._get_notebook_path(record)
        name, summary = version.candidate.upload.entry.name, version.candidate.summary
        current_summary = self.selector.summarize_notebook(notebook_path)
        if summary.relevance < current_summary.relevance:
            return f"{name} is no use ({self.selector.explain_rank(summary, current_summary)})."
        was_edited = record.received_digest != record.digest
        if was_edited and record.received_digest in (version.digest, summary.digest):
            return "it was changed by hand and the download has nothing newer."
        if self._is_earlier_version(record, version):
            return f"{name} in another download is an earlier version."
        if not record.lms_name and record.download_path != str(self.source):
            current_authors = read_author_names(notebook_path)
            new_authors = read_author_names(version.candidate.path)
            if current_authors and new_authors and current_authors.isdisjoint(new_authors):
                return f"{name} in another download has other authors. It may be a namesake's."
        return ""

    def _is_earlier_version(self, record: Submission, version: SubmissionVersion) -> bool:
        difference = 0.0
        if not self._is_single_file(version.candidate):
            difference = version.timestamps.compare_to(record.received_timestamps)
        if difference < 0:
            return True
        was_superseded = self._get_archive_path(record.student, version.digest).exists()
        if not was_superseded or record.download_path == str(self.source):
            return False
        # A superseded version counts only if the student submitted it again. Copying a directory
        # updates its file times, so those are no evidence.
        if version.timestamps.submitted_at or version.timestamps.attachment_id:
            return difference == 0
        return not (difference > MIN_RESUBMISSION_SECONDS and self.source.is_file())

    def _install_version(
        self, record: Submission, version: SubmissionVersion, has_current: bool
    ) -> None:
        notebook_path = self._get_notebook_path(record)
        directory = notebook_path.parent
        if has_current:
            old_files = load_attached_files(notebook_path)
            archived = self._archive_version(record.student, notebook_path.read_bytes(), old_files)
            relative_path = archived.relative_to(self.course.root).as_posix()
            record.notes.append(f"Replaces an earlier notebook, kept as {relative_path}.")
            for name in old_files.keys() - version.attached_files.keys():
                (directory / name).unlink()
        elif notebook_path.exists():  # a rejected file must be neither read nor deleted
            archived = self._get_archive_path(record.student, uuid.uuid4().hex)
            archived.parent.mkdir(parents=True, exist_ok=True)
            notebook_path.rename(archived)
        for name, data in version.attached_files.items():
            if (directory / name).is_dir():  # its files were archived above
                shutil.rmtree(directory / name)
            write_atomically(directory / name, data)
        write_atomically(notebook_path, version.notebook)

    def _get_archive_path(self, student: str, digest: str) -> Path:
        return self.course.get_versions_directory(student, self.lab) / f"{digest[:12]}.ipynb"

    def _archive_version(self, student: str, notebook: bytes, files: Files) -> Path:
        path = self._get_archive_path(student, compute_submission_digest(notebook, files))
        for name, data in files.items():
            write_atomically(path.with_suffix("") / name, data)
        write_atomically(path, notebook)
        return path


def _add_kept_note(record: Submission, reason: str) -> None:
    note = f"Kept {record.origin_path}, since {reason}"
    record.notes = [*(other for other in record.notes if other != note), note]
