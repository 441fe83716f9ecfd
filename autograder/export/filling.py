"""Writes each score to its row of the grade sheet, and collects warnings for the instructor."""

from collections import defaultdict
from dataclasses import replace
from enum import Enum

from autograder.common.dates import to_utc
from autograder.common.spreadsheet import get_cell, parse_number
from autograder.export.matching import SheetMatches
from autograder.gradebook.lateness import Deadline
from autograder.gradebook.scores import ScoreTable, StudentScore
from autograder.lms.grade_sheet import GradeSheet, RosterRow
from autograder.lms.registry import ADAPTERS

EXCUSED_VALUES = ("EX", "N/A", "EXEMPT")


class ExportWarning(Enum):
    """Each value is the format string of the heading above a list of students."""

    NO_SUBMISSION = "In the sheet, but no work was found"
    NOT_IN_SHEET = "Sent work, but not in the sheet"
    AMBIGUOUS_MATCH = "Not filled: the match is in doubt. See `optlab student --help`"
    NOT_GRADED = "Not filled: the work was not graded, and the report says why"
    EXCUSED = "Not filled: the sheet has them as excused or not assigned"
    LOCKED = "Not filled: the grade is locked or overridden in {lms}, which would skip it"
    RESUBMITTED = (
        "Not filled: they submitted again after the download. Download again, grade, and export"
    )
    UNREADABLE_DUE_DATE = (
        "Not filled: late, unless their own due date says otherwise, and it cannot be read. "
        "Expected a time such as '5 March 2027, 17:00'. Correct the sheet, or use `optlab extend`"
    )
    UNMATCHED_AUTHOR = "Named in a group's AUTHORS, but not in the sheet"
    OWN_DUE_DATE = "Has a later due date or an extension in the sheet, which applies"
    EARLIER_TIME = "Keeps an earlier time than the sheet's, since the last upload has no new work"
    UNMARKED = "Not filled: answers await marking. --partial exports the marks so far"
    PARTIAL_SCORE = "Filled with the marks so far: answers await marking"
    PENALTY_OMITTED = (
        "Filled without our late penalty. If the system takes off none, pass --penalty"
    )
    TIME_UNKNOWN = "No late penalty, since the time is unknown. `optlab sent` records it"
    UNMATCHED_EXTENSION = "Has an extension, but that name fits nobody or several"
    CLAMPED = "Cut to the maximum, since {lms} skips a higher grade"
    REPLACED = "Had another grade in the sheet, now replaced"
    NOT_IN_ZIP = "Not in the zip of feedback, so send theirs from {feedback_directory}"


def fill_grade_sheet(
    sheet: GradeSheet, table: ScoreTable, matches: SheetMatches, partial: bool, penalty: bool | None
) -> tuple[dict[RosterRow, StudentScore], dict[ExportWarning, list[str]]]:
    """Fill `sheet` in place. Return each filled row's score, and the students for each warning.

    `partial` and `penalty` are as in `export_grades`. A late penalty that is omitted from the sheet
    is also removed from the returned score, so that the feedback shows the same score.
    """
    filled_scores, warnings = {}, defaultdict(list)
    lms_applies_penalty = ADAPTERS[sheet.lms_name].applies_late_penalty
    for row in sheet.roster:
        score = matches.scores.get(row)
        if score is None:
            if row not in matches.ambiguous_rows:
                warnings[ExportWarning.NO_SUBMISSION].append(row.label)
        elif reason := _get_skip_reason(sheet, row, score, partial):
            warnings[reason].append(row.label)
        elif (
            row.unreadable_due_date
            and score.penalty
            and penalty is not False
            and score.student not in table.deadline.extensions
        ):
            description = f"{row.label}: {row.unreadable_due_date!r}"
            warnings[ExportWarning.UNREADABLE_DUE_DATE].append(description)
        else:
            is_left_to_lms = penalty is None and lms_applies_penalty and score.submission.is_late
            if score.penalty and (penalty is False or is_left_to_lms):
                score = replace(score, penalty=0.0)
                warnings[ExportWarning.PENALTY_OMITTED].append(row.label)
            filled_scores[row] = score
            for warning in _fill_row(sheet, row, score, table):
                warnings[warning].append(row.label)
    warnings[ExportWarning.UNMATCHED_AUTHOR] = matches.unmatched_authors
    warnings[ExportWarning.UNMATCHED_EXTENSION] = table.deadline.unmatched_extensions
    warnings[ExportWarning.NOT_IN_SHEET] = matches.unmatched_submissions
    warnings[ExportWarning.AMBIGUOUS_MATCH] = matches.ambiguous_matches
    return filled_scores, warnings


def _get_skip_reason(
    sheet: GradeSheet, row: RosterRow, score: StudentScore, partial: bool
) -> ExportWarning | None:
    if row.is_locked:
        return ExportWarning.LOCKED
    if score.submission.needs_download:
        return ExportWarning.RESUBMITTED
    if score.rejection_reason:
        return ExportWarning.NOT_GRADED
    if get_cell(row.cells, sheet.grade_column).upper() in EXCUSED_VALUES:
        return ExportWarning.EXCUSED
    if score.pending_scores and not partial:
        return ExportWarning.UNMARKED
    return None


def _get_deadline_warnings(
    row: RosterRow, score: StudentScore, deadline: Deadline
) -> list[ExportWarning]:
    if deadline.due is None:
        return []
    warnings = []
    if score.submitted_at is None:
        warnings.append(ExportWarning.TIME_UNKNOWN)
    elif (
        row.submitted_at
        and score.submitted_at < to_utc(row.submitted_at, deadline.zone)
        and not score.submission.has_manual_timestamp
    ):
        warnings.append(ExportWarning.EARLIER_TIME)
    if deadline.sheet_due_dates.get(score.student, deadline.due) > deadline.due:
        warnings.append(ExportWarning.OWN_DUE_DATE)
    return warnings


def _fill_row(
    sheet: GradeSheet, row: RosterRow, score: StudentScore, table: ScoreTable
) -> list[ExportWarning]:
    """Write `score`, scaled to the sheet's maximum, to `row`. Return the row's warnings."""
    warnings = _get_deadline_warnings(row, score, table.deadline)
    if score.pending_scores:
        warnings.append(ExportWarning.PARTIAL_SCORE)
    grade = round((score.score or 0.0) / (table.max_score or 1) * sheet.max_grade, 2)
    if grade > sheet.max_grade and ADAPTERS[sheet.lms_name].clamps_scores:
        grade = sheet.max_grade
        warnings.append(ExportWarning.CLAMPED)
    if parse_number(get_cell(row.cells, sheet.grade_column)) not in (None, grade):
        warnings.append(ExportWarning.REPLACED)
    row.cells.extend([""] * (len(sheet.header) - len(row.cells)))
    row.cells[sheet.grade_column] = f"{grade:.2f}".replace(".", sheet.decimal_separator)
    return warnings
