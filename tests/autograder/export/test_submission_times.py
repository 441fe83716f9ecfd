"""Deadlines, resubmissions and time zones in a Moodle worksheet."""

import os
import sys
import time
from datetime import UTC, datetime

import pytest
from fake_lms import read_zip
from lms_fixtures import (
    LAB,
    OTHER_LAB,
    grade_files,
    make_moodle_path,
    make_notebook,
    read_filled_sheet,
    read_scores,
    run_optlab,
    set_formgrader_grade,
    write_download,
    write_sheet,
)

from autograder.common.files import read_record, write_record

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs time.tzset")

CORRECT, REVISED, BLANK = make_notebook(), make_notebook("2"), make_notebook(answered_count=0)
ADA, BO, CY = (make_moodle_path(name, n) for n, name in enumerate(["Ada A", "Bo B", "Cy C"], 1))
DUE = "2027-01-02 17:00"
ON_TIME = "Saturday, 2 January 2027, 4:30 PM"
LATE = "Tuesday, 5 January 2027, 2:14 PM"  # three started days
ENGLISH_HEADER = (
    "Identifier,Full name,Status,Due date,Grade,Maximum grade,Grade can be changed,"
    "Last modified (submission),Last modified (grade)"
)


@pytest.fixture(autouse=True)
def set_machine_zone(monkeypatch):
    """Run on a UTC machine, and yield a function that changes the machine's zone."""

    def set_zone(name):
        patch.setenv("TZ", name)
        time.tzset()

    with monkeypatch.context() as patch:
        set_zone("UTC")
        yield set_zone
    time.tzset()


def make_row(number=1, submitted=ON_TIME, status="Submitted for grading", due="", editable="Yes"):
    name = ["Ada A", "Bo B", "Cy C"][number - 1]
    return [f"Participant {number}", name, status, due, "", "10", editable, submitted, "-"]


def export_rows(course, *rows, header=ENGLISH_HEADER, options=("--partial",)):
    """Return the filled grades and the output."""
    titles = header.split(",")
    output = run_optlab(course, "export", LAB, write_sheet(course, [titles, *rows]), *options)
    return [row[titles[-5]] for row in read_filled_sheet(course)], output


def grade_with_due_date(course, files, due=DUE):
    grade_files(course, files)
    run_optlab(course, "due", LAB, due, "--penalty", 10)


def grade_dated_download(course, files, day):
    path = write_download(course, files, f"{day}.zip", day)
    downloaded_at = datetime(2027, 1, day, 20, tzinfo=UTC).timestamp()
    os.utime(path, (downloaded_at, downloaded_at))
    run_optlab(course, "grade", LAB, path)


def list_feedback_recipients(course):
    path = course.get_results_directory(LAB) / "moodle-feedback.zip"
    return [name.split("_")[0] for name in read_zip(path)] if path.exists() else []


def test_personal_due_date_and_extension_apply(course):
    grade_with_due_date(course, dict.fromkeys([ADA, BO, CY], CORRECT))
    common, later = "Saturday, 2 January 2027, 5:00 PM", "Wednesday, 6 January 2027, 5:00 PM"
    extension = f"Submitted for grading - Extension granted until: {later}"
    rows = [make_row(1, LATE, due=common), make_row(2, LATE, due=later)]
    grades, output = export_rows(course, *rows, make_row(3, LATE, extension, common))
    assert grades == ["3.00", "6.00", "6.00"] and "Bo B (2); Cy C (3)" in output
    assert list(read_scores(course).values()) == ["3", "6", "6"]
    assert "Bo_B_2 has until Wed 06 Jan 2027, 17:00" in run_optlab(course, "due", LAB)
    shortened = make_row(3, LATE, due="Monday, 4 January 2027, 5:00 PM")
    assert export_rows(course, *rows, shortened)[0] == ["3.00", "6.00", "5.00"]


def test_unreadable_personal_due_date_holds_late_row(course):
    grade_with_due_date(course, {ADA: CORRECT, BO: CORRECT})
    rows = [make_row(1, LATE, due="06/01/2027 17:00"), make_row(2, due="06/01/2027 17:00")]
    grades, output = export_rows(course, *rows)
    assert grades == ["", "6.00"] and "06/01/2027 17:00" in output
    run_optlab(course, "extend", LAB, "Ada A", 4)
    assert export_rows(course, *rows)[0] == ["6.00", "6.00"]


def test_resubmission_after_download_is_held(course):
    grade_dated_download(course, {ADA: CORRECT, BO: CORRECT}, day=2)
    run_optlab(course, "due", LAB, DUE, "--penalty", 10)
    rows = [make_row(1, LATE), make_row(2)]
    for _ in range(2):
        grades, output = export_rows(course, *rows)
        assert grades == ["", "6.00"] and "Download again" in output
        assert read_scores(course)["Ada_A_1"] == "6"
        assert list_feedback_recipients(course) == ["Bo B"]
        assert "not final for Ada_A_1" in run_optlab(course, "totals")
        run_optlab(course, "grade", LAB, course.root.parent / "2.zip")
    grade_dated_download(course, {ADA: REVISED, BO: CORRECT}, day=5)
    assert export_rows(course, *rows)[0] == ["3.00", "6.00"]
    assert "not final" not in run_optlab(course, "totals")


@pytest.mark.parametrize(("notebook", "expected"), [(REVISED, "3.00"), (CORRECT, "6.00")])
def test_later_sheet_time_is_held_until_next_download(course, notebook, expected):
    grade_with_due_date(course, {ADA: CORRECT})
    assert export_rows(course, make_row())[0] == ["6.00"]
    assert export_rows(course, make_row(1, LATE))[0] == [""]
    assert read_scores(course) == {"Ada_A_1": "6"} and list_feedback_recipients(course) == []
    grade_files(course, {ADA: notebook})
    assert export_rows(course, make_row(1, LATE))[0] == [expected]


def test_outdated_sheet_does_not_fix_time_of_resubmission(course):
    grade_with_due_date(course, {ADA: CORRECT})
    export_rows(course, make_row())
    grade_files(course, {ADA: REVISED})
    export_rows(course, make_row())
    assert export_rows(course, make_row(1, LATE))[0] == ["3.00"]


@pytest.mark.parametrize("is_exported_first", [True, False])
@pytest.mark.parametrize(
    "late_files",
    [
        {ADA: BLANK},
        {ADA.replace("ipynb", "pdf"): b"%PDF"},
        {ADA: CORRECT, ADA.replace("a.ipynb", "b.ipynb"): BLANK},
    ],
    ids=["blank", "pdf", "both"],
)
def test_ignored_late_upload_does_not_change_time(course, late_files, is_exported_first):
    grade_with_due_date(course, {ADA: CORRECT})
    if is_exported_first:
        export_rows(course, make_row())
    grade_files(course, late_files, name="later.zip")
    for _ in range(2):
        assert export_rows(course, make_row(1, LATE))[0] == ["6.00"]
    grade_files(course, {ADA: REVISED}, name="last.zip")
    assert export_rows(course, make_row(1, "Tuesday, 5 January 2027, 3:00 PM"))[0] == ["3.00"]


def test_feedback_zip_omits_unmarked_and_locked_rows(course):
    grade_files(course, {ADA: CORRECT, BO: REVISED, CY: make_notebook("3")})
    for student in ("Ada_A_1", "Bo_B_2"):
        set_formgrader_grade(course, student, 4)
    rows = [make_row(1), make_row(2, editable="No"), make_row(3)]
    grades, output = export_rows(course, *rows, options=())
    assert grades == ["10.00", "", ""] and "Filled 1 of 3" in output and "locked" in output
    assert list_feedback_recipients(course) == ["Ada A"]


@pytest.mark.parametrize("due", [f"{DUE} +01:00", f"{DUE} -0800", f"{DUE} Europe/Paris"])
def test_sheet_times_are_in_zone_of_due_date(course, due):
    grade_with_due_date(course, {ADA: CORRECT, BO: CORRECT}, due)
    rows = [make_row(1), make_row(2, "Saturday, 2 January 2027, 5:30 PM")]
    assert export_rows(course, *rows)[0] == ["6.00", "5.00"]
    run_optlab(course, "due", OTHER_LAB, "2027-06-01 17:00 +02:00")
    assert export_rows(course, *rows)[0] == ["6.00", "5.00"]


def test_due_date_zone_applies_to_times_read_earlier(course):
    names = ["ada_attempt_2027-01-02-16-30-00", "bo_attempt_2027-01-02-17-30-00"]
    files = {f"Lab 1_{name}_a.ipynb": CORRECT for name in names}
    grade_files(course, files)
    grade_files(course, {"cy.ipynb": CORRECT, "di.ipynb": CORRECT}, name="mail.zip")
    run_optlab(course, "sent", LAB, "cy", "2027-01-02 16:30")
    run_optlab(course, "sent", LAB, "di", "2027-01-02 16:30 UTC")
    assert "17:00 UTC+01:00" in run_optlab(course, "due", LAB, f"{DUE} +01:00", "--penalty", 10)
    assert read_scores(course) == {"ada": "6", "bo": "5", "cy": "6", "di": "5"}
    assert "17:00 UTC+01:00" in run_optlab(course, "due", OTHER_LAB, "2027-01-09 17:00")


def test_time_stored_by_earlier_release_is_converted(course):
    grade_with_due_date(course, {ADA: CORRECT})
    export_rows(course, make_row())
    path = course.get_records_directory(LAB) / "submissions.json"
    [record] = read_record(path)
    keys = list(record)
    write_record(path, [{key: record[key] for key in keys[: keys.index("stated_time_iso")]}])
    assert export_rows(course, make_row(1, LATE))[0] == [""]
    write_record(path, [{key: record[key] for key in keys[: keys.index("stated_time_iso")]}])
    run_optlab(course, "due", LAB, f"{DUE} +01:00")
    assert export_rows(course, make_row())[0] == ["6.00"]


@pytest.mark.parametrize("due", [DUE, "2027-01-02 16:00 UTC"])
def test_course_zone_survives_move_to_another_machine(course, set_machine_zone, due):
    set_machine_zone("Europe/Paris")
    grade_with_due_date(course, {ADA: CORRECT}, due)
    set_machine_zone("America/New_York")
    assert export_rows(course, make_row())[0] == ["6.00"]


@pytest.mark.parametrize(
    ("header", "time_format", "extension", "no"),
    [
        (
            "Identifiant,Nom complet,Statut,Date de remise,Note,Note maximale,"
            "La note peut être modifiée,Dernière modification (travail remis),"
            "Dernière modification (note)",
            "mardi {} janvier 2027, 14:14",
            "Remis pour évaluation - Prolongation accordée jusqu'au\xa0: ",
            "Non",
        ),
        (
            "ID,Vollständiger Name,Status,Fälligkeitsdatum,Bewertung,Bestwertung,"
            "Bewertung kann geändert werden,Zuletzt geändert (Abgabe),Zuletzt geändert (Bewertung)",
            "Dienstag, {}. Januar 2027, 14:14",
            "Zur Bewertung abgegeben - Erweiterung der Abgabe möglich bis: ",
            "Nein",
        ),
    ],
    ids=["French", "German"],
)
def test_translated_worksheet_is_read(course, header, time_format, extension, no):
    grade_with_due_date(course, dict.fromkeys([ADA, BO, CY], CORRECT))
    assert "not final" in run_optlab(course, "totals")
    late, later = time_format.format(5), time_format.format(12)
    rows = [make_row(1, late), make_row(2, late, due=later), make_row(3, late, extension + later)]
    assert export_rows(course, *rows, header=header)[0] == ["3.00", "6.00", "6.00"]
    assert "not final" not in run_optlab(course, "totals")
    rows[0] = make_row(1, late, editable=no)
    assert export_rows(course, *rows, header=header)[0] == ["", "6.00", "6.00"]
