"""`optlab due`, `extend` and `sent`. Each command returns the message to print."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import tzlocal

from autograder.common.dates import format_local_time, parse_stated_time, to_utc
from autograder.common.names import is_same_name
from autograder.course import Course, CourseError
from autograder.gradebook.lateness import load_time_zone, save_time_zone
from autograder.gradebook.submissions import (
    Submission,
    find_matching_student_ids,
    find_student,
    store_submission_time,
)
from autograder.lab_context import open_labs
from autograder.roster.records import flatten_records, load_records, open_records, require_student

UTC_SUFFIX_PATTERN = re.compile(r"(?i)(UTC|GMT|[\d ]Z)\s*$")


def _require_time(text: str) -> datetime:
    if (time := parse_stated_time(text)) is None:
        raise CourseError(
            f"Invalid time {text!r}: expected a time that can be read one way only, such as "
            "2027-03-05, '2027-03-05 17:00', '2027-03-05 17:00 +01:00' or "
            "'2027-03-05 17:00 Europe/Paris'."
        )
    return time


def _resolve_due_date(text: str, course_zone: tzinfo | None) -> datetime:
    """Return the time in `text` as an aware time, whose zone is to be the course's."""
    due = _require_time(text)
    if isinstance(due.tzinfo, ZoneInfo):
        return due
    if due.tzinfo is None:
        due = due.replace(tzinfo=course_zone) if course_zone else due.astimezone()
    elif UTC_SUFFIX_PATTERN.search(text):  # this states an instant, not the zone of the LMS
        due = due.astimezone(course_zone)
    # A named zone that has this offset is better, since it follows summer time.
    named_zones = [course_zone]
    with suppress(ZoneInfoNotFoundError, ValueError):  # TZ may be a POSIX rule
        named_zones.append(tzlocal.get_localzone())
    for zone in named_zones:
        has_name = isinstance(zone, ZoneInfo) and zone.key not in (None, "local")
        if has_name and due.astimezone(zone).utcoffset() == due.utcoffset():
            return due.astimezone(zone)
    return due


def _apply_time_zone(
    course: Course, lab: str, due: datetime, records: Iterable[Submission]
) -> None:
    """Store the zone of `due`, and convert the times of `records` that were read before."""
    save_time_zone(course, lab, due)
    for record in records:
        if record.stated_time_iso:
            time = datetime.fromisoformat(record.stated_time_iso)
            notebook_path = course.get_submission_path(record.student, lab)
            store_submission_time(record, notebook_path, time, due.tzinfo)


def set_due_date(
    course: Course, lab: str, time_text: str | None, penalty_percent: float | None
) -> str:
    """Set the due date and the daily late penalty of `lab`.

    An argument of `None` leaves that setting unchanged. The `time_text` "none" clears the due date.
    """
    with (
        open_records(course, lab) as (contexts, records_by_lab),
        contexts[lab].open_gradebook() as session,
    ):
        records = records_by_lab[lab]
        if time_text and time_text.lower() == "none":
            session.nbgrader_tables.set_due_date(None)
        elif time_text:
            due = _resolve_due_date(time_text, load_time_zone(course, lab))
            _apply_time_zone(course, lab, due, records.values())
            session.nbgrader_tables.set_due_date(to_utc(due))
        if penalty_percent is not None:
            session.repository.set_setting("share_a_day", penalty_percent / 100)
        deadline = session.get_deadline(records, load_time_zone(course, lab))
    if deadline.due is None:
        return f"{lab} has no due date."
    lines = [f"{lab} is due {format_local_time(deadline.due, deadline.zone)}."]
    if deadline.zone:
        lines.append(f"Times in downloads and sheets are read in the zone {deadline.zone}.")
    if rate := deadline.daily_penalty_rate:
        lines.append(f"Each day begun after that costs {100 * rate:g}% of its points.")
    for student in sorted(deadline.extensions.keys() | deadline.sheet_due_dates.keys()):
        if (own_due := deadline.get_due_date(student)) and own_due != deadline.due:
            lines.append(f"{student} has until {format_local_time(own_due, deadline.zone)}.")
    return "\n".join(lines)


def set_extension(course: Course, lab: str, query: str, days: float) -> str:
    """Give the student that `query` matches `days` extra days, even before they submit."""
    with open_labs(course, course.labs, lock=False) as contexts:
        all_records = flatten_records(load_records(course, contexts))
    names = [record.name for record in all_records if record.student == query]
    with (
        open_records(course, lab) as (contexts, records_by_lab),
        contexts[lab].open_gradebook() as session,
    ):
        records = records_by_lab[lab]
        # An id from another lab may not be valid in this one, but the name is.
        name = names[0] if names and query not in records else query
        student = find_student(name, records.values())
        # Clear extensions that were granted to the same person by name, before they submitted.
        for grantee in session.get_extensions().keys() - records.keys():
            matching_ids = find_matching_student_ids(grantee, records.values())
            if is_same_name(grantee, name) or matching_ids == [student]:
                session.set_extension(grantee, timedelta())
        session.set_extension(student or name, timedelta(days=days))
    if student:
        return f"{student} has {days:g} more days for {lab}."
    return f"There is no work from {name} yet. Under that name or id, it has {days:g} more days."


def set_submission_time(course: Course, lab: str, query: str, time_text: str) -> str:
    """Record `time_text` as the submission time of the student that `query` matches."""
    with open_records(course, lab) as (_, records_by_lab):
        student, time = require_student(query, records_by_lab), _require_time(time_text)
        record, zone = records_by_lab[lab][student], load_time_zone(course, lab)
        store_submission_time(record, course.get_submission_path(student, lab), time, zone)
        record.has_manual_timestamp = True
    return f"{student} handed in {lab} on {format_local_time(to_utc(time, zone), zone)}."
