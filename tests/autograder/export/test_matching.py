"""Matches Canvas and Brightspace downloads to the right rows, or to none."""

import pytest
from fake_lms import read_zip, upload_to_brightspace
from lms_fixtures import (
    LAB,
    OTHER_LAB,
    grade_files,
    make_notebook,
    read_csv,
    read_filled_sheet,
    read_scores,
    run_optlab,
    write_sheet,
)

from autograder.gradebook.submissions import Submission

CORRECT = make_notebook()
PEOPLE = {35: "Test, Ada", 36: "Sample, Bo", 37: "Müller-Ng, Zoë", 38: "Twin, Cy", 39: "Twin, Cy"}


def export_to_canvas(course, people=PEOPLE, exit_code=0):
    """Return the filled grades by user id, and the output."""
    rows = [["Student", "ID", "Lab 1 (345)"], ["Points Possible", "", "10"]]
    sheet = write_sheet(course, rows + [[name, user_id, ""] for user_id, name in people.items()])
    output = run_optlab(course, "export", LAB, sheet, "--partial", exit_code=exit_code)
    filled = [] if exit_code else read_filled_sheet(course)[1:]
    return {int(row["ID"]): row["Lab 1 (345)"] for row in filled if row["Lab 1 (345)"]}, output


def test_canvas_row_with_another_name_is_not_filled(course):
    names = ["otherdi_35_501", "samplebo_36_502", "mller-ngzo_37_503"]
    grade_files(course, {f"{name}_a.ipynb": CORRECT for name in names})
    grades, output = export_to_canvas(course)
    assert grades == {36: "6.00", 37: "6.00"} and "otherdi_35 has the number of Test" in output
    run_optlab(course, "student", "rename", "otherdi_35", "Ada Test")
    assert 35 in export_to_canvas(course)[0]


def test_plain_file_with_number_and_year_is_not_from_canvas(course):
    grade_files(course, {"ada_35_2027_lab1.ipynb": make_notebook("uphill")})
    export_to_canvas(course, {35: "Other, Di"}, exit_code=1)
    grade_files(course, {"otherdi_35_501_a.ipynb": CORRECT, "ada_35_2027_lab1.ipynb": CORRECT})
    assert list(read_scores(course)) == ["ada_35_2027_lab1", "otherdi_35"]


@pytest.mark.parametrize("group", ["team_1", "theoptimists"])
def test_canvas_group_fills_each_author(course, group):
    notebook = make_notebook(authors=["Ada Test", "bo sample", "Cy Twin"])
    grade_files(course, {f"{group}_35_568_a.ipynb": notebook})
    grades, output = export_to_canvas(course)
    assert grades == {35: "6.00", 36: "6.00"} and "Twin, Cy (38) or Twin, Cy (39)" in output
    assert len(read_zip(course.get_results_directory(LAB) / "canvas-feedback.zip")) == 1
    grade_files(course, {"samplebo_36_601_a.ipynb": make_notebook(lab=OTHER_LAB)}, OTHER_LAB)
    run_optlab(course, "totals")
    assert [row["total"] for row in read_csv(course.root / "results/totals.csv")] == ["12", "6"]


def test_authors_do_not_override_own_submission_or_make_a_group(course):
    files = {
        "team_1_35_568_a.ipynb": make_notebook(authors=["Ada Test", "Bo Sample"]),
        "samplebo_36_569_a.ipynb": make_notebook("uphill", authors=["Bo Sample", "Zoë Müller-Ng"]),
    }
    grade_files(course, files)
    assert export_to_canvas(course)[0] == {35: "6.00", 36: "0.00"}


def test_canvas_quiz_uploads(course):
    files = {
        "test_ada139701_question_815185_4738509_work.ipynb": CORRECT,
        "sample_bo139702_question_815185_4738510_lab_1_2.ipynb": make_notebook("uphill"),
    }
    grade_files(course, files)
    assert read_scores(course) == {"sample_bo_139702": "0", "test_ada_139701": "6"}
    grades, output = export_to_canvas(course, {139701: "Test, Ada", 139702: "Sample, Bo"})
    assert grades == {139701: "6.00", 139702: "0.00"} and "Re-Upload" not in output


def test_brightspace_flat_download_with_login(course):
    files = {
        "123451-654321 - N0100001 - Ada Test- 2 January, 2027 935 AM - work.ipynb": CORRECT,
        "123452-654321 - N0100002 - Ada Test- 3 January, 2027 1235 PM - a - b.ipynb": CORRECT,
    }
    grade_files(course, files)
    run_optlab(course, "due", LAB, "2027-01-02 09:35", "--penalty", 10)
    assert read_scores(course) == {"Ada_Test_123451": "6", "Ada_Test_123452": "4"}
    header = ["Username", "Last Name", "First Name", "Lab 1 Points Grade <Numeric MaxPoints:10>"]
    rows = [[f"#N010000{n}", "Test", "Ada", "", "#"] for n in (1, 2)]
    sheet = write_sheet(course, [[*header, "End-of-Line Indicator"], *rows])
    run_optlab(course, "export", LAB, sheet, "--partial")
    assert upload_to_brightspace(course.get_results_directory(LAB) / "sheet-filled.csv") == {
        ("N0100001", "Lab 1"): "6.00",
        ("N0100002", "Lab 1"): "4.00",
    }


@pytest.mark.parametrize(
    ("lms_name", "lms_id", "expected"),
    [
        ("canvas", "anon_aB3", True),
        ("blackboard", "anonuevo", False),
        ("blackboard", "anon_a", False),
    ],
)
def test_has_anonymous_id(lms_name, lms_id, expected):
    assert Submission("s", "S", "", lms_name=lms_name, lms_id=lms_id).has_anonymous_id is expected
