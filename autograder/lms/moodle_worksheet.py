"""Reads the times and the grade locks in a Moodle worksheet, whose text is localised."""

import re
from collections.abc import Sequence

from autograder.common.dates import DATE_LOCALES, parse_stated_time, to_utc
from autograder.common.names import normalize_text
from autograder.common.spreadsheet import get_cell
from autograder.lms.grade_sheet import GradeSheet, RosterRow, find_columns, normalize_titles

STATUS_TITLES = ("status", "statut", "estado")
# In order of priority: beside "Date de remise", "Date limite" is the cut-off date.
DUE_DATE_TITLES = ("due date", "date de remise", "date limite", "falligkeitsdatum", "abgabetermin")
OTHER_DATE_TITLE_PATTERN = re.compile(r"allow|cut ?off|butoir|autoris|letzte|beginn")
NEGATIVE_WORDS = ("no", "non", "nein", "nee", "nao", "nie", "ne", "nej", "nei", "нет", "否")
TIME_PATTERN = re.compile(r"\b\d{4}\W.*\d\s?[:h.]\s?\d\d")  # a year, then a clock
LABEL_PATTERN = re.compile(r"^\D*:\s*")  # "Extension granted until: "


def read_times_and_locks(sheet: GradeSheet, max_column: int) -> None:
    """Set the submission time, due date and lock of each row. `max_column` is the maximum grade."""
    titles = normalize_titles(sheet.header)
    columns = [[get_cell(row.cells, i) for row in sheet.roster] for i in range(len(titles))]
    status_columns = find_columns(titles, *STATUS_TITLES) or [
        i for i in range(max_column) if any(" - " in cell for cell in columns[i])
    ]
    date_columns = [
        i
        for i in range(max_column)
        if i not in status_columns and any(map(TIME_PATTERN.search, columns[i]))
    ]
    due_columns = _find_due_date_columns(titles, date_columns)
    time_column = _find_submission_time_column(titles, columns, max_column)
    lock_column = (time_column or max_column + 2) - 1  # it precedes the submission time
    if "grade" in titles:
        lock_column = next(iter(find_columns(titles, "grade can be changed")), len(titles))

    for row in sheet.roster:
        row.is_locked = normalize_text(get_cell(row.cells, lock_column)) in NEGATIVE_WORDS
        time_text = "" if time_column is None else get_cell(row.cells, time_column)
        if TIME_PATTERN.search(time_text):
            row.submitted_at = parse_stated_time(time_text, DATE_LOCALES)
        _read_due_date(row, status_columns, due_columns)


def _find_due_date_columns(titles: list[str], date_columns: list[int]) -> list[int]:
    """Return the indices of the columns that may be the due date. Overrides add up to three."""
    if titled_columns := find_columns(titles, *DUE_DATE_TITLES):
        return titled_columns[:1]
    if "grade" in titles:
        return []
    if len(date_columns) == 3:  # opening, due and cut-off dates
        return date_columns[1:2]
    return [i for i in date_columns if not OTHER_DATE_TITLE_PATTERN.search(titles[i])]


def _find_submission_time_column(
    titles: list[str], columns: list[list[str]], max_column: int
) -> int | None:
    """Return the index of "Last modified (submission)": the first times after `max_column`."""
    if "last modified submission" in titles:
        return titles.index("last modified submission")
    if "grade" in titles:
        return None
    for index in range(max_column + 1, len(titles)):
        if all(cell in ("", "-") or re.search(r"\d", cell) for cell in columns[index]):
            is_grading_time = titles[index].endswith(f" {titles[max_column - 1]}")
            return None if is_grading_time else index
    return None


def _read_due_date(
    row: RosterRow, status_columns: Sequence[int], due_columns: Sequence[int]
) -> None:
    """Set `row.due_at` to the later of its extension and its due date."""
    statuses = [part for i in status_columns for part in get_cell(row.cells, i).split(" - ")]
    texts = [LABEL_PATTERN.sub("", status) for status in statuses if TIME_PATTERN.search(status)]
    due_texts = [text for i in due_columns if re.search(r"\d", text := get_cell(row.cells, i))]
    if len(due_columns) > 1:
        row.unreadable_due_date = " or ".join(due_texts)
    else:
        texts += due_texts
    for text in texts:
        if time := parse_stated_time(text, DATE_LOCALES):
            row.due_at = max(time, row.due_at or time, key=to_utc)
        else:
            row.unreadable_due_date = text
