"""Round trips from each LMS's download to its import of the exported files."""

import io
import re
import zipfile

import nbformat
import pytest
from fake_lms import FakeMoodle, upload_to_blackboard, upload_to_brightspace, upload_to_canvas
from lms_fixtures import (
    LAB,
    grade_files,
    make_moodle_path,
    make_notebook,
    make_zip,
    read_filled_sheet,
    read_grades,
    run_optlab,
    set_formgrader_grade,
    write_moodle_sheet,
    write_sheet,
)

CORRECT, HALF_CORRECT, INCORRECT = (
    make_notebook(),
    make_notebook("2", second_answer="uphill"),
    make_notebook("uphill"),
)


def run_export(course, rows, *options, **csv_format):
    output = run_optlab(
        course, "export", LAB, write_sheet(course, rows, **csv_format), "--partial", *options
    )
    return course.get_results_directory(LAB) / "sheet-filled.csv", output


def test_moodle_group_grades_and_feedback(course):
    people = {1: "Ada A", 2: "Bo B", 3: "Cy C", 4: "Di D", 5: "Ed E"}
    groups = {3: ("Ada & Bo", [1, 2]), 1: ("Group 1/2", [3, 4]), 9: ("O'Neil_s", [5])}
    site = FakeMoodle(people, groups)
    notebooks = dict(zip(groups, [CORRECT, HALF_CORRECT, INCORRECT], strict=True))
    grade_files(
        course,
        {f"{site.get_directory_name(group)}/a.ipynb": data for group, data in notebooks.items()},
    )
    sheet, _ = run_export(course, site.build_worksheet())
    expected_grades = {"Ada A": 6, "Bo B": 6, "Cy C": 3, "Di D": 3, "Ed E": 0}
    assert site.upload_grades(sheet) == expected_grades
    received = site.upload_feedback(course.get_results_directory(LAB) / "moodle-feedback.zip")
    assert {
        name: re.findall(r'score">(\d)', "".join(pages)) for name, pages in received.items()
    } == {name: [str(points)] for name, points in expected_grades.items()}


def test_moodle_colliding_group_names_are_ambiguous(course):
    site = FakeMoodle({1: "Ada A", 2: "Bo B"}, {7: ("Group 1/2", [1]), 8: ("Group 12", [2])})
    grade_files(course, {f"{site.get_directory_name(7)}/a.ipynb": CORRECT})
    sheet, output = run_export(course, site.build_worksheet())
    assert site.upload_grades(sheet) == {} and "Group 1/2 or Group 12" in output


def test_moodle_anonymous_grading(course):
    site = FakeMoodle({1: "Ada A", 2: "Bo B"}, is_anonymous=True)
    grade_files(course, {f"{site.get_directory_name(1)}/a.ipynb": CORRECT})
    sheet, output = run_export(course, site.build_worksheet())
    assert site.upload_grades(sheet) == {"Ada A": 6}
    assert "participant 2" in output and "Submitted" not in output
    assert list(
        site.upload_feedback(course.get_results_directory(LAB) / "moodle-feedback.zip")
    ) == ["Ada A"]


@pytest.mark.parametrize(
    ("name", "advice"), [("Łukasz Żak", "WINDOWS-1250."), ("Ada A", "that your spreadsheet")]
)
def test_moodle_encoding_advice(course, name, advice):
    site = FakeMoodle({1: name, 2: "Jiří Dvořák"})
    grade_files(course, {f"{site.get_directory_name(1)}/a.ipynb": CORRECT})
    sheet, output = run_export(course, site.build_worksheet(), encoding="cp1250")
    assert f"Choose the encoding {advice}" in output
    assert site.upload_grades(sheet, "WINDOWS-1250") == {name: 6}


def test_moodle_name_mismatch_is_not_filled(course):
    grade_files(
        course, {make_moodle_path(f"Student {name}", n): CORRECT for n, name in enumerate("ABC", 1)}
    )
    wrong_sheet = write_moodle_sheet(course, {1: "Student X", 2: "Student Y", 3: "Student C"})
    assert "other people" in run_optlab(
        course, "export", LAB, wrong_sheet, "--partial", exit_code=1
    )
    assert not list(course.get_results_directory(LAB).glob("*-f*"))
    one_mismatch_sheet = write_moodle_sheet(
        course, {1: "Student X", 2: "B, Student", 3: "Student C"}
    )
    assert "Student_A_1 has the number of" in run_optlab(
        course, "export", LAB, one_mismatch_sheet, "--partial"
    )
    assert [row["Grade"] for row in read_filled_sheet(course)] == ["", "6.00", "6.00"]


def test_moodle_worksheet_sets_submission_time(course):
    grade_files(
        course, {make_moodle_path("Ada A", 1): CORRECT, make_moodle_path("Bo B", 2): CORRECT}
    )
    run_optlab(course, "due", LAB, "2027-01-10", "--penalty", 20)
    rows = [["Identifier", "Full name", "Grade", "Maximum Grade", "Last modified (submission)"]]
    rows.append(["Participant 1", "Ada A", "", "10", "Monday, 11 January 2027, 12:30 AM"])
    rows.append(["Participant 2", "Bo B", "", "10", "01/02/27 10:00"])
    _, output = run_export(course, rows)
    assert [row["Grade"] for row in read_filled_sheet(course)] == ["4.00", "6.00"]
    assert "time is unknown. `optlab sent` records it (1):\n  Bo B" in output


CANVAS_GRADEBOOK = [
    ["Student", "ID", "Section", "Lab 1 (345)"],
    ["Points Possible", "", "", "10"],
    ["A, Ada", "35", "S", ""],
    ["B, Bo", "36", "S", ""],
    ["C, Cy", "1", "S", ""],
]


def test_canvas_feedback_matches_attachment_type(course):
    grade_files(
        course,
        {
            "team_1_35_568_lab.ipynb": HALF_CORRECT,
            "bbo_36_570_all.zip": make_zip({"a.ipynb": CORRECT}),
        },
    )
    set_formgrader_grade(course, "team_1_35", 2, "See $x^2$.")
    run_export(course, CANVAS_GRADEBOOK)
    assert [row["Lab 1 (345)"] for row in read_filled_sheet(course)[1:]] == ["5.00", "6.00", ""]
    names = {(35, 568): "lab.ipynb", (36, 570): "all.zip"}
    delivered = upload_to_canvas(course.get_results_directory(LAB) / "canvas-feedback.zip", names)
    feedback = nbformat.reads(delivered[35][1], 4)
    nbformat.validate(feedback)
    assert all(text in feedback.cells[0].source for text in ("5 / 10", "It climbs", "See $x^2$."))
    assert zipfile.ZipFile(io.BytesIO(delivered[36][1])).namelist() == [f"{LAB}.html"]


def test_canvas_late_penalty_is_omitted(course):
    grade_files(course, {"aada_LATE_35_568_a.ipynb": CORRECT, "bbo_36_570_a.ipynb": CORRECT})
    run_optlab(course, "due", LAB, "2027-01-10", "--penalty", 10)
    for student in read_grades(course):
        run_optlab(course, "sent", LAB, student, "2027-01-11")
    for options, expected in [([], ["6.00", "5.00"]), (["--penalty"], ["5.00", "5.00"])]:
        run_export(course, CANVAS_GRADEBOOK, *options)
        assert [row["Lab 1 (345)"] for row in read_filled_sheet(course)[1:3]] == expected


@pytest.mark.parametrize("csv_format", [{}, {"encoding": "utf-16", "delimiter": "\t"}])
def test_blackboard_round_trip(course, csv_format):
    notebooks = {
        "s_aa_attempt_2027-01-02": CORRECT,
        "s_aa_attempt_2027-01-03": HALF_CORRECT,
        "s_bb_attempt_2027-01-02": CORRECT,
    }
    grade_files(
        course, {f"Lab 1_{attempt}-10-00-00_a.ipynb": data for attempt, data in notebooks.items()}
    )
    columns = ["Total [Total Pts: up to 30 Score] |1", "Lab 1 [Total Pts: 20 Score] |2"]
    rows = [["Last Name", "First Name", "Username", "Student ID", *columns]]
    rows += [["Ä", "Ada", "s_aa", "7", "", "Needs Grading"], ["B", "Bo", "S_BB", "8", "3", ""]]
    sheet, _ = run_export(course, rows, **csv_format)
    assert upload_to_blackboard(sheet) == {
        ("s_aa", "2"): "6.00",
        ("S_BB", "2"): "12.00",
        ("S_BB", "1"): "3",
    }


def test_brightspace_round_trip(course):
    notebooks = {
        "11-5 - Ada Test - Jan 2, 2027 1035 AM": CORRECT,
        "11-5 - Ada Test - Jan 2, 2027 105 PM": HALF_CORRECT,
        "12-5 - bs2 Bo Sample - Jan 2, 2027 900 AM": CORRECT,
        "13-5 - Twin, Cy - Jan 2, 2027 900 AM": CORRECT,
    }
    grade_files(course, {f"{directory}/a.ipynb": data for directory, data in notebooks.items()})
    header = ["OrgDefinedId", "Username", "Last Name", "First Name", "Email"]
    header += [f"Lab {n} Points Grade <Numeric MaxPoints:20 Weight:5>" for n in (1, 2)]
    people = [
        "1 at1 Test Ada",
        "2 bs2 Sample Bo",
        "3 bs3 Sample Bo",
        "13 c4 Twin Cy",
        "5 c5 Twin Cy",
    ]
    rows = [
        [f"#{n}", f"#{user}", *name, "", "", "9", "#"] for n, user, *name in map(str.split, people)
    ]
    sheet, output = run_export(course, [[*header, "End-of-Line Indicator"], *rows])
    assert upload_to_brightspace(sheet) == {("1", "Lab 1"): "6.00", ("2", "Lab 1"): "12.00"}
    assert "could be Cy Twin (13) or Cy Twin (5)" in output
