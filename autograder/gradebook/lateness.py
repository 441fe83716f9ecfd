"""A lab's due date, time zone, extensions and late penalty. Times are in UTC, as in nbgrader."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone, tzinfo
from pathlib import Path
from zoneinfo import ZoneInfo

from autograder.common.files import read_record, write_record
from autograder.course import Course

DAY = timedelta(days=1)
type LatePlugin = Callable[[str, float, float], float | None]  # student, score, seconds late


@dataclass
class Deadline:
    due: datetime | None = None
    daily_penalty_rate: float | None = None  # fraction of the maximum score per started day
    plugin: LatePlugin | None = None  # nbgrader's late policy; used if there is no daily rate
    submission_times: dict[str, datetime] = field(default_factory=dict)  # by student, if known
    extensions: dict[str, timedelta] = field(default_factory=dict)
    unmatched_extensions: list[str] = field(default_factory=list)  # names without a unique match
    sheet_due_dates: dict[str, datetime] = field(default_factory=dict)  # by student, from the LMS
    zone: tzinfo | None = None  # see `load_time_zone`

    def get_due_date(self, student: str) -> datetime | None:
        """Return the later of the extended due date of `student` and their due date in the LMS."""
        if self.due is None:
            return None
        extended = self.due + self.extensions.get(student, timedelta())
        return max(extended, self.sheet_due_dates.get(student, extended))

    def get_time_overdue(self, student: str) -> timedelta:
        """Return how late `student` submitted: zero if on time or if a time is unknown."""
        due = self.get_due_date(student)
        if due is None or student not in self.submission_times:
            return timedelta()
        return max(self.submission_times[student] - due, timedelta())

    def compute_penalty(self, student: str, earned: float, max_score: float) -> float:
        """Return the points to deduct from `student`, between 0 and `earned`."""
        overdue = self.get_time_overdue(student)
        if not overdue:
            return 0.0
        if self.daily_penalty_rate is not None:
            penalty = math.ceil(overdue / DAY) * self.daily_penalty_rate * max_score
        elif self.plugin:
            penalty = self.plugin(student, earned, overdue.total_seconds()) or 0.0
        else:
            penalty = 0.0
        return max(min(round(penalty, 10), earned), 0.0)


def _get_time_zones_path(course: Course) -> Path:
    """Return the path of the record that maps a lab to an IANA name, or an offset in seconds."""
    return course.root / "records" / "time_zones.json"


def load_time_zone(course: Course, lab: str) -> tzinfo | None:
    """Return the zone of the times in `lab` that state none, or `None` for the machine's.

    It is the course's zone as of the lab's due date. A fixed offset changes with summer time, and
    that must not move the times of earlier labs.
    """
    zones = read_record(_get_time_zones_path(course))
    if not zones:
        return None
    stored = zones["labs"].get(lab, zones["course"])
    return ZoneInfo(stored) if isinstance(stored, str) else timezone(timedelta(seconds=stored))


def save_time_zone(course: Course, lab: str, due: datetime) -> None:
    """Store the zone of the aware time `due` as that of `course` and of `lab`."""
    path = _get_time_zones_path(course)
    offset = due.utcoffset() or timedelta()
    stored = due.tzinfo.key if isinstance(due.tzinfo, ZoneInfo) else offset.total_seconds()
    zones = read_record(path) or {"labs": {}}
    write_record(path, {"course": stored, "labs": zones["labs"] | {lab: stored}})
