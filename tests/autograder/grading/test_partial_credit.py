"""The grader and the notebook's check give the same partial credit, as configured."""

import subprocess
import sys
import zipfile

from grading_fixtures import GD_TEMPLATE, LAB, LabResults, make_solved_notebook

from autograder.authoring import release_course
from autograder.labs import EXERCISES

NO_JIT = {"@njit(boundscheck=True)\n": ""}
TOO_EXPENSIVE = EXERCISES["coordinate_descent"].apply_edit(
    {"(data, z, c": "(data, data.A @ x, c"} | NO_JIT
)
UNLISTED_MISTAKE = EXERCISES["agd"].apply_edit({"(x_new - x)": "(x_new - x) / 2"})
STOPS_EARLY = EXERCISES["gd"].apply_edit({"while True": "for _ in range(8)"})
# One mutation from correct on the public cases, but not on the hidden cases.
PUBLIC_CASE_AWARE = GD_TEMPLATE.format(
    "x + step * problem.grad(x) * (1 if str(x0.tolist()) in PUBLIC else 7.3)"
)
PUBLIC = "from labsolvers.checking import *\nPUBLIC = str(load_suite(PUBLIC_CASES, 'gd').inputs)\n"
COLUMNS = ["gd", "agd", "coordinate_descent"]


def make_nearly_correct_submissions(course):
    return {
        "ada": make_solved_notebook(
            course, gd=STOPS_EARLY, agd=UNLISTED_MISTAKE, coordinate_descent=TOO_EXPENSIVE
        )
    }


def get_points(results, student="ada"):
    return [round(float(results.rows[student][name]), 2) for name in COLUMNS]


def test_partial_credit_appears_in_csv_and_feedback(course):
    results = LabResults.from_submissions(
        course,
        make_nearly_correct_submissions(course)
        | {"bo": make_solved_notebook(course, gd=PUBLIC + PUBLIC_CASE_AWARE)},
    )
    assert get_points(results) == [1.33, 1, 2.67]
    for name in ("gd:stops_early", "agd:momentum_size", "descent:recomputes_predictions"):
        assert name in results.rows["ada"]["mistakes"]
    assert "Line 9:" in results.read_feedback("ada")
    assert get_points(results, "bo") == [0, 3, 4]
    assert "it earns no points" in results.get_result("bo").text
    assert "On other data, more is wrong" in results.get_result("bo").text


def test_credit_settings_apply_to_handout_and_regrade(course, tmp_path):
    submissions, settings = make_nearly_correct_submissions(course), course.config_path.read_text()
    LabResults.from_submissions(course, submissions)
    course.config_path.write_text(settings + "c.Check.cost_share = 0.5\nc.Check.slip_share = 0\n")
    release_course(course)
    assert get_points(LabResults.from_submissions(course, submissions)) == [1.33, 0, 2]

    zipfile.ZipFile(course.get_handout_path(LAB)).extractall(tmp_path / "handout")
    script = tmp_path / "handout" / "answer.py"
    script.write_text(
        f"from labsolvers import *\n{TOO_EXPENSIVE}\ncheck(coordinate_descent)", "utf-8"
    )
    stderr = subprocess.run([sys.executable, script], capture_output=True, encoding="utf-8").stderr
    assert "it earns half of the points" in stderr

    course.config_path.write_text(settings + "c.Check.partial_credit = False\n")
    release_course(course)
    assert get_points(LabResults.from_submissions(course, submissions)) == [0, 0, 0]
