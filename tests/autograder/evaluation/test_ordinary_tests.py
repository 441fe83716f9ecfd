"""Ordinary nbgrader questions get the scores that stock nbgrader gives."""

import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import nbformat
import pytest
from grading_fixtures import CORRECT_GD, copy_course, find_cell, read_nbgrader_scores
from nbformat.v4 import new_code_cell, new_notebook, new_output

from autograder.authoring import release_course
from autograder.authoring.sources import NOTEBOOK_METADATA, make_nbgrader_cell
from autograder.bundle import Bundle
from autograder.common.files import write_files
from autograder.course import Course
from autograder.grading.pipeline import grade_notebook
from autograder.grading.settings import read_limits
from labsolvers.versions import format_versions

LAB = "ordinary"
AUTOTESTS = b"""\
python3:
    dispatch: "type({{snippet}})"
    normalize: "str({{snippet}})"
    check: 'assert {{snippet}} == "{{value}}", "{{message}}"'
    templates:
        default:
            - test: "{{snippet}}"
              fail: "wrong value"
"""
SETUP = """\
from unittest.mock import patch
import matplotlib.pyplot as plt
import numpy as np
np.load = lambda path: "Ada"
"""
HIDDEN_AREA_TEST = """\
assert area([]) == 0
### BEGIN HIDDEN TESTS
assert area([7919, 7919]) == 7919, "secret message"
### END HIDDEN TESTS"""
# The function's signature, its model body, its test, and a locked cell below the test.
QUESTIONS = [
    ("square(x)", "return x * x", "assert square(3) == 9", "def square(x):\n    return x**2"),
    (
        "factorial(n)",
        "return n * factorial(n - 1) if n else 1",
        "assert factorial(4) == 24",
        "from math import factorial",
    ),
    (
        "draw()",
        "plt.plot([1, 2])\n    return plt.gca()",
        "axes = draw()\nassert len(axes.lines) == 1",
        "",
    ),
    (
        "greet(name)",
        "print('Hello', name)",
        "with patch('builtins.print') as mock:\n    greet('Bo')\n"
        "mock.assert_called_once_with('Hello', 'Bo')",
        "",
    ),
    ("load()", "return np.load('name.npy')", "assert load() == 'Ada'", ""),
    (
        "cube(x)",
        "return x * square(x)",
        "with patch('__main__.square', return_value=1):\n    assert cube(5) == 5",
        "",
    ),
    (
        "push(items)",
        "items.append(0)\n    items.append(0)",
        "stack = globals().get('stack', [])\npush(stack)\nassert len(stack) == 2\n"
        "### AUTOTEST stack",
        "",
    ),
    ("area(ys)", "return sum(ys[1:])", HIDDEN_AREA_TEST, ""),
    ("halve(x)", "return x / 2", "halve(2)", ""),  # the value is the score
    ("negate(x)", "return -x", "### AUTOTEST negate(4)", ""),
]
MODEL_BODIES = {signature.partition("(")[0]: body for signature, body, *_ in QUESTIONS}
WRONG_BODIES = {
    "square": "return x + x",
    "factorial": "return n",
    "draw": "plt.plot([1, 2])\n    plt.show()\n    return plt.gca()",
    "greet": "return 'Hello ' + name",
    "load": "return 'Bo'",
    "cube": "return x**3",
    "push": "items.append(0)",
    "area": "return sum(ys)",
    "halve": "return x - x",
    "negate": "return x",
}
# Each student's function bodies, and the scratch cell above `draw`.
SUBMISSIONS = {
    "correct": (MODEL_BODIES, ""),
    "blank": ({}, ""),
    "wrong": (WRONG_BODIES, ""),
    "scratch": (MODEL_BODIES | {"halve": "return x / 4"}, "plt.plot([3, 4])\nundefined"),
}


def write_lab(course, lab, cells):
    notebook = new_notebook(cells=cells, metadata=NOTEBOOK_METADATA)
    write_files(course.root, {f"source/{lab}/{lab}.ipynb": nbformat.writes(notebook).encode()})


def write_ordinary_lab(course):
    cells = [make_nbgrader_cell("setup", SETUP, locked=True)]
    for name, (signature, body, test, given) in zip(MODEL_BODIES, QUESTIONS, strict=True):
        answer = f"def {signature}:\n    ### BEGIN SOLUTION\n    {body}\n    ### END SOLUTION"
        cells.append(make_nbgrader_cell(name, answer, solution=True))
        cells.append(make_nbgrader_cell(f"test_{name}", test, 1, locked=True))
        if given:
            cells.append(make_nbgrader_cell(f"given_{name}", given, locked=True))
    write_lab(course, LAB, cells)
    write_files(course.root, {"autotests.yml": AUTOTESTS})


def make_submission(course, bodies, scratch=""):
    notebook = nbformat.read(course.get_release_path(LAB), 4)
    for name, body in bodies.items():
        cell = find_cell(notebook, name)
        cell.source = f"{cell.source.splitlines()[0]}\n    {body}"
    notebook.cells.insert(notebook.cells.index(find_cell(notebook, "draw")), new_code_cell(scratch))
    return notebook


@pytest.fixture(scope="module")
def ordinary_course(course_template, tmp_path_factory):
    course = copy_course(course_template, tmp_path_factory.mktemp("ordinary") / "course")
    shutil.rmtree(course.root / "source")
    write_ordinary_lab(course)
    exercise_cells = [
        make_nbgrader_cell("setup", "from labsolvers import check", locked=True),
        make_nbgrader_cell("gd", CORRECT_GD, solution=True),
        make_nbgrader_cell("check_gd", "check(gd)", 1, locked=True),
        make_nbgrader_cell("given_gd", CORRECT_GD, locked=True),
    ]
    write_lab(course, "exercise", exercise_cells)
    write_files(course.root, {"source/exercise/autotests.yml": AUTOTESTS})
    release_course(course)
    return course


@pytest.fixture
def grade_tests(ordinary_course, tmp_path):
    def grade(notebook, lab=LAB):
        nbformat.write(notebook, tmp_path / "work.ipynb")
        bundle, limits = Bundle.of(ordinary_course, lab), read_limits(ordinary_course)
        answers = grade_notebook(bundle, tmp_path / "work.ipynb", limits).outcome.answers
        return {test_id: answer.result for test_id, answer in answers.items()}

    return grade


def list_passed_tests(results):
    return [test_id for test_id, result in results.items() if result.share == 1]


@pytest.mark.parametrize("bodies", [{}, WRONG_BODIES], ids=["blank", "wrong"])
def test_later_locked_cell_earns_no_points(ordinary_course, grade_tests, bodies):
    assert list_passed_tests(grade_tests(make_submission(ordinary_course, bodies))) == []


def test_later_locked_cell_earns_no_points_for_exercise(ordinary_course, grade_tests):
    notebook = nbformat.read(ordinary_course.get_release_path("exercise"), 4)
    assert grade_tests(notebook, "exercise")["check_gd"].share == 0


@pytest.mark.parametrize(("operator", "expected"), [("*", 1), ("+", 0)])
def test_students_helper_below_test_is_used(ordinary_course, grade_tests, operator, expected):
    notebook = make_submission(ordinary_course, {"square": "return multiply(x, x)"})
    notebook.cells.append(new_code_cell(f"def multiply(a, b):\n    return a {operator} b"))
    assert grade_tests(notebook)["test_square"].share == expected


def test_students_answer_below_test_is_used(ordinary_course, grade_tests):
    notebook = make_submission(ordinary_course, {})
    notebook.cells.append(new_code_cell("def negate(x):\n    return 0 - x"))
    assert list_passed_tests(grade_tests(notebook)) == ["test_negate"]


@pytest.mark.parametrize(
    ("scratch", "expected"),
    [
        ("plt.plot([3, 4])", 1),
        ("plt.plot([3, 4])\nundefined", 1),
        ("plt.switch_backend('agg')\nplt.plot([3, 4])", 0),  # Jupyter then closes no figure
    ],
)
def test_figures_close_after_each_cell(ordinary_course, grade_tests, scratch, expected):
    results = grade_tests(make_submission(ordinary_course, MODEL_BODIES, scratch))
    assert results["test_draw"].share == expected


def test_instructors_patches_and_autotests_apply(ordinary_course, grade_tests):
    results = grade_tests(make_submission(ordinary_course, MODEL_BODIES))
    assert list_passed_tests(results) == [f"test_{name}" for name in MODEL_BODIES]


def test_students_patch_does_not_reach_later_test(ordinary_course, grade_tests):
    bodies = MODEL_BODIES | {"square": "np.load = None\n    return x * x"}
    assert grade_tests(make_submission(ordinary_course, bodies))["test_load"].share == 1


@pytest.mark.parametrize("lab", [LAB, "exercise"])
def test_autotests_file_is_not_handed_out(ordinary_course, lab):
    assert "autotests.yml" not in zipfile.ZipFile(ordinary_course.get_handout_path(lab)).namelist()


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("np.trapz(ys)", "trapz"),
        ("np.reshape(ys, newshape=-1)[0]", "newshape"),
        ("float(np.array(ys[:1]))", "scalar"),
        ("np.sum(y for y in ys[1:])", "deprecated"),
        ("__import__('no_such_module')", "ModuleNotFoundError"),
        ("exec(f'raise TypeError(\"{ys} is removed\")')", "removed"),
        ("np.zeroes(1)", None),
        ("sum(ys)", None),
    ],
)
def test_error_in_hidden_part(ordinary_course, grade_tests, expression, cause):
    notebook = make_submission(ordinary_course, {"area": f"return {expression} if ys else 0"})
    result = grade_tests(notebook)["test_area"]
    assert result.share == 0
    assert cause in result.review_reason if cause else result.review_reason == ""
    assert "7919" not in repr(result) and "secret" not in repr(result)


@pytest.mark.parametrize(
    ("function", "versions", "needs_review"),
    [
        ("trapz", format_versions(), False),
        ("newer_function", "labsolvers 0.2.0, Python 3.15.0, NumPy 9.0.0, numba 0.99.0", True),
    ],
)
def test_hidden_error_depends_on_saved_versions(
    ordinary_course, grade_tests, function, versions, needs_review
):
    notebook = make_submission(ordinary_course, {"area": f"return np.{function}(ys) if ys else 0"})
    notebook.cells[0].outputs = [new_output("stream", text=f"Checking with {versions}.")]
    assert bool(grade_tests(notebook)["test_area"].review_reason) == needs_review


@pytest.mark.slow
def test_scores_match_stock_nbgrader(ordinary_course, grade_tests, tmp_path_factory):
    stock = Course(tmp_path_factory.mktemp("stock"))
    write_ordinary_lab(stock)

    def run_nbgrader(command):
        subprocess.run([sys.executable, "-m", "nbgrader", command, LAB], cwd=stock.root, check=True)

    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MPLBACKEND")  # the kernel then selects Jupyter's inline backend
        patch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)  # for alembic
        run_nbgrader("generate_assignment")
        for student, work in SUBMISSIONS.items():
            data = nbformat.writes(make_submission(stock, *work)).encode()
            write_files(stock.root, {stock.get_submission_path(student, LAB): data})
        run_nbgrader("autograde")
    expected = {student: read_nbgrader_scores(stock, student, LAB) for student in SUBMISSIONS}
    assert [sum(scores.values()) for scores in expected.values()] == [10, 0, 0, 9.5]
    for student, work in SUBMISSIONS.items():
        results = grade_tests(make_submission(ordinary_course, *work))
        assert {test_id: result.share for test_id, result in results.items()} == expected[student]
