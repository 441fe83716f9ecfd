import csv
import io
import zipfile

import pytest
from lms_fixtures import LAB, grade_files, make_notebook, read_feedback, set_formgrader_grade

from autograder.course import CourseError
from autograder.export.command import export_grades
from autograder.gradebook.submissions import load_submissions

ENGLISH_HEADER = (
    "Identifier,Full name,Email address,Status,Group,Grade,Maximum Grade,Grade can be changed,"
    "Last modified (submission),Last modified (grade),Feedback comments"
)
GERMAN_HEADER = (
    "ID,Vollständiger Name,E-Mail-Adresse,Status,Gruppe,Bewertung,Bestwertung,Änderbar,"
    "Zuletzt geändert (Abgabe),Zuletzt geändert (Bewertung),Kommentar"
)
PEOPLE = {11: "Ada Test", 12: "Ada Test", 13: "Zoë Müster", 14: "Cy Sample", 15: "Di Absent"}
GRADE_COLUMN = 5


def build_worksheet(header=ENGLISH_HEADER, participant="Participant ", maximum="20.00"):
    comment = 'Bien; très "bien",\r\nmerci'
    rows = [header.split(",")]
    for i, name in PEOPLE.items():
        identity = [f"{participant}{i}", name, f"s{i}@example.org", "Sent", f"Team {i // 2}"]
        rows.append(
            [*identity, "", maximum, "Yes", "Monday, 5 October 2026", "-", comment * (i == 13)]
        )
    return rows


def build_gradebook(*assignments):
    column_count = len(assignments)
    return [
        ["Student", "ID", "SIS User ID", "SIS Login ID", "Section", *assignments, "Final Score"],
        ["", "", "", "", "", *["Manual Posting"] * column_count, ""],
        ["    Points Possible", "", "", "", "", *["50.00"] * column_count, "(read only)"],
    ] + [
        [
            ", ".join(name.split()[::-1]),
            str(i),
            f"00{i}",
            f"s{i}",
            "A",
            *[""] * column_count,
            "1.50",
        ]
        for i, name in PEOPLE.items()
    ]


def export_sheet(course, rows, separator=",", encoding="utf-8", preamble="", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    sheet = course.root.parent / "sheet.csv"
    sheet.write_bytes((preamble + text.getvalue()).encode(encoding))
    message = export_grades(course, LAB, sheet, **options)
    with (course.get_results_directory(LAB) / "sheet-filled.csv").open(
        encoding=encoding, newline=""
    ) as file:
        return list(csv.reader(file, delimiter=separator)), message


def grade_and_mark(course, *paths):
    """Grade a notebook at each of `paths`. Their scores are 8.5, 7.5, ... out of 10."""
    files = {path: make_notebook(f"return {path!r}") for path in paths}
    grade_files(course, files)
    ids_by_path = {s.origin_path: student for student, s in load_submissions(course, LAB).items()}
    for i, path in enumerate(paths):
        set_formgrader_grade(course, ids_by_path[path], 2.5 - i)


def get_moodle_path(lms_id):
    return f"{PEOPLE[lms_id]}_{lms_id}_assignsubmission_file/a.ipynb"


def copy_with_grades(rows, column, *grades):
    rows = [row.copy() for row in rows]
    for row, value in zip(rows[-len(grades) :], grades, strict=True):
        row[column] = value
    return rows


def read_feedback_zip(course, lms_name):
    with zipfile.ZipFile(course.get_results_directory(LAB) / f"{lms_name}-feedback.zip") as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def test_moodle_worksheet_csv_formats(course):
    grade_and_mark(course, get_moodle_path(12), get_moodle_path(11), get_moodle_path(13))
    english = (build_worksheet(), ["15.00", "17.00", "13.00", "", ""])
    resaved = (build_worksheet(maximum="20,00"), english[1])
    german = (
        build_worksheet(GERMAN_HEADER, "Teilnehmer/in", "5,00"),
        ["3,75", "4,25", "3,25", "", ""],
    )
    for rows, grades in (english, resaved, german):
        for csv_format in (
            {},
            {"separator": ";", "encoding": "cp1252"},
            {"separator": "\t", "encoding": "utf-16"},
            {"encoding": "utf-8-sig", "preamble": "Marks, Lab 1\r\n,,,\r\n\r\n"},
            {"separator": ";", "preamble": "sep=;\r\n"},
        ):
            assert export_sheet(course, rows, **csv_format)[0] == copy_with_grades(
                rows, GRADE_COLUMN, *grades
            ), csv_format
    assert read_feedback_zip(course, "moodle") == {
        f"Ada Test_11_assignsubmission_file/{LAB}.html": read_feedback(course, "Ada_Test_11"),
        f"Ada Test_12_assignsubmission_file/{LAB}.html": read_feedback(course, "Ada_Test_12"),
        f"Zoë Müster_13_assignsubmission_file/{LAB}.html": read_feedback(course, "Zoë_Müster_13"),
    }


def test_note_below_header_is_ignored(course):
    grade_and_mark(course, get_moodle_path(11))
    rows = build_worksheet()
    rows.insert(1, ["", "", "", "text", "text", "points", "points"])
    assert export_sheet(course, rows)[0] == copy_with_grades(
        rows, GRADE_COLUMN, "17.00", "", "", "", ""
    )


def test_unfilled_rows_are_reported(course):
    grade_and_mark(course, get_moodle_path(11), "Ed Gone_99_assignsubmission_file/a.ipynb")
    grade_files(
        course,
        {
            get_moodle_path(13): make_notebook("new"),
            get_moodle_path(14).replace("ipynb", "pdf"): b"",
        },
    )
    rows, message = export_sheet(course, build_worksheet())
    assert [row[GRADE_COLUMN] for row in rows[1:]] == ["17.00", "", "", "", ""]
    for warning in (
        "marks so far (1):\n  Zoë Müster (13)",
        "says why (1):\n  Cy Sample (14)",
        "no work was found (2):\n  Ada Test (12); Di Absent (15)",
        "not in the sheet (1):\n  Ed_Gone_99",
    ):
        assert warning in message
    rows, message = export_sheet(course, build_worksheet(), partial=True)
    assert rows[3][GRADE_COLUMN] == "12.00" and "await marking (1):\n  Zoë" in message


def test_group_id_does_not_match_participant(course):
    grade_and_mark(
        course, "Team 6_14_assignsubmission_file/a.ipynb", "Team 9_15_assignsubmission_file/a.ipynb"
    )
    rows, message = export_sheet(course, build_worksheet())
    assert [row[GRADE_COLUMN] for row in rows[1:]] == ["", "17.00", "17.00", "", ""]
    assert "Team_9_15" in message
    assert [name.split("_")[1] for name in read_feedback_zip(course, "moodle")] == ["14"]


def test_plain_files_match_by_name_or_login(course):
    grade_and_mark(course, "MUSTER zoe.ipynb", "s14.ipynb", "Ada Test.ipynb")
    rows, message = export_sheet(course, build_worksheet())
    assert [row[GRADE_COLUMN] for row in rows[1:]] == ["", "", "17.00", "15.00", ""]
    assert "Ada Test could be Ada Test (11) or Ada Test (12)" in message
    grade_and_mark(course, "Cy Sample.ipynb")
    rows, message = export_sheet(course, build_worksheet())
    assert rows[4][GRADE_COLUMN] == "" and "Cy Sample and s14 all fit" in message


def test_plain_files_ignore_comments_and_ids(course):
    grade_and_mark(course, get_moodle_path(11), "Ed Gone.ipynb", "12.ipynb")
    rows = build_worksheet()
    rows[-1][-1] = "Ed Gone"
    assert export_sheet(course, rows)[0] == copy_with_grades(
        rows, GRADE_COLUMN, "17.00", "", "", "", ""
    )


def test_moodle_grade_is_clamped(course):
    grade_and_mark(course, get_moodle_path(11))
    set_formgrader_grade(course, "Ada_Test_11", 4, extra=2)
    assert export_sheet(course, build_worksheet())[0][1][GRADE_COLUMN] == "20.00"


def test_canvas_gradebook(course):
    grade_and_mark(course, "testada_LATE_12_501_a.ipynb", "s13.ipynb", "samplecy_14_502_a.ipynb")
    rows = copy_with_grades(
        build_gradebook("Lab 10 (7)", "Lab01: Gradients (8)"), 6, "", "", "3", "EX", ""
    )
    expected = copy_with_grades(rows, 6, "", "42.50", "37.50", "EX", "")
    filled, message = export_sheet(course, rows)
    assert filled == expected and "now replaced (1):\n  Müster, Zoë (13)" in message
    assert export_sheet(course, rows, ";", "utf-8-sig", "Autumn\r\n\r\n")[0] == expected
    assert "8.5 / 10" in read_feedback_zip(course, "canvas")[f"feedback_12_501_{LAB}.ipynb"]


@pytest.mark.parametrize("quiz", ["Pre-lab 1 quiz (344)", "Lab 1 quiz (344)", "Lab 1.1 (344)"])
def test_similar_column_is_not_overwritten(course, quiz):
    grade_and_mark(course, "testada_11_501_a.ipynb")
    rows = copy_with_grades(build_gradebook(quiz, "Gradient descent (345)"), 5, *"12345")
    with pytest.raises(CourseError, match=r'--column "Gradient descent \(345\)"'):
        export_sheet(course, rows)


def test_ambiguous_column_requires_option(course):
    grade_and_mark(course, "testada_11_501_a.ipynb")
    rows = build_gradebook("Lab 1 quiz (7)", "Lab 1 code (8)", "Exam (9)")
    with pytest.raises(CourseError, match=r'(?s)"Lab 1 quiz \(7\)".*"Lab 1 code \(8\)"$'):
        export_sheet(course, rows)
    for column in ("Lab 1 code (8)", "lab 1 CODE", "8"):
        assert export_sheet(course, rows, column=column)[0][3][5:8] == ["", "42.50", ""]
    with pytest.raises(CourseError, match="No column matches"):
        export_sheet(course, build_gradebook("Lab 2 (7)"))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (build_worksheet(participant="Participant 9"), "this assignment's sheet"),
        (build_worksheet(maximum="Fail\nPass"), "Scale"),
        (build_worksheet(maximum="1,000"), "two ways"),
        ([["name", "mark"], ["Ada Test", ""]], "neither"),
        ([], "neither"),
    ],
)
def test_invalid_sheet_is_rejected(course, rows, message):
    grade_and_mark(course, get_moodle_path(11))
    with pytest.raises(CourseError, match=message):
        export_sheet(course, rows)
    assert not list(course.get_results_directory(LAB).glob("sheet*"))
