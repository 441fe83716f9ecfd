"""Applies a grade sheet's times to a submission.

A sheet has the time of the student's last upload, which may not be the file that was graded.
"""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from pathlib import Path

from autograder.common.dates import to_utc
from autograder.gradebook.submissions import DownloadResult, Submission, store_submission_time
from autograder.lms.grade_sheet import RosterRow

MAX_CLOCK_SKEW = timedelta(days=1)  # a time further in the future is not from a comparable clock


def apply_sheet_times(
    submission: Submission, rows: Sequence[RosterRow], notebook_path: Path, zone: tzinfo | None
) -> None:
    """Update the due date and the time of `submission` from its members' `rows`."""
    sheet_time = rows[0].submitted_at
    due_dates = [row.due_at for row in rows if row.due_at]
    if due_dates or sheet_time:
        latest_due_date = max(due_dates, key=lambda time: to_utc(time, zone), default=None)
        submission.sheet_due_iso = latest_due_date.isoformat() if latest_due_date else ""
    if sheet_time is None or not notebook_path.is_file():
        return
    previous_time = _get_previous_sheet_time(submission)
    if previous_time and to_utc(sheet_time, zone) < to_utc(previous_time, zone):
        return  # the sheet is older than one that was already exported

    result, is_new_time = submission.download_result, sheet_time != previous_time
    if is_new_time:
        has_no_download_since = previous_time is not None and result is DownloadResult.NONE
        submission.needs_download = has_no_download_since or _is_after_download(
            submission, to_utc(sheet_time, zone)
        )
        if submission.needs_download:
            return
    # The first sheet has the graded file's time, unless a later upload was ignored. A record of an
    # earlier release has no sheet time, and its equal time is stored again, in `zone`.
    is_first_sheet = previous_time is None or not (is_new_time or submission.sheet_time_iso)
    is_time_of_graded_file = result is DownloadResult.REPLACED or (
        is_first_sheet and result is not DownloadResult.IGNORED
    )
    if is_time_of_graded_file and not submission.has_manual_timestamp:
        store_submission_time(submission, notebook_path, sheet_time, zone)
    submission.sheet_time_iso = sheet_time.isoformat()
    # If a download had another file but the time is the same, the sheet may predate that file.
    if is_new_time or result is DownloadResult.UNCHANGED:
        submission.download_result = DownloadResult.NONE


def _get_previous_sheet_time(submission: Submission) -> datetime | None:
    if submission.sheet_time_iso:
        return datetime.fromisoformat(submission.sheet_time_iso)
    # Earlier releases stored only the submission time, which they read in the machine's zone.
    is_from_sheet = submission.lms_name and not submission.has_manual_timestamp
    if is_from_sheet and (time := submission.submitted_at):
        return time.replace(tzinfo=UTC).astimezone().replace(tzinfo=None)
    return None


def _is_after_download(submission: Submission, utc_time: datetime) -> bool:
    """Return whether `utc_time` is later than every LMS download that had `submission`."""
    timestamp = utc_time.replace(tzinfo=UTC).timestamp()
    latest_plausible = (datetime.now(UTC) + MAX_CLOCK_SKEW).timestamp()
    return bool(submission.lms_name) and 0 < submission.downloaded_at < timestamp < latest_plausible
