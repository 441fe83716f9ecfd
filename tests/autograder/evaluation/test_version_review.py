"""Manual review of answers whose result may depend on the Python or NumPy version."""

import contextlib
import io
import sys

import nbformat
import pytest
from grading_fixtures import (
    CORRECT_GD,
    GD_TEMPLATE,
    LAB,
    WRONG_GD,
    LabResults,
    edit_source,
    find_cell,
    insert_code_cell,
    make_solved_notebook,
)
from IPython.core.interactiveshell import InteractiveShell
from nbformat.v4 import new_code_cell, new_notebook, new_output

from autograder.authoring.sources import make_nbgrader_cell
from autograder.bundle import Bundle
from autograder.evaluation.failures import MAX_LISTED_FAILURES
from autograder.evaluation.saved_output import read_saved_output
from autograder.grading.pipeline import grade_notebook
from autograder.grading.settings import read_limits
from labsolvers.checking import self_check
from labsolvers.versions import format_versions

COLAB_VERSIONS = "labsolvers 0.2.0, Python 3.13.5, NumPy 2.1.3, numba 0.61.2"
PASSED_OUTPUT = f"Checking with {COLAB_VERSIONS}.\n✓ gd is right on every case.\n"
NEWER_PYTHON = f"3.{sys.version_info.minor + 1}.0"
ELEMENT_ASSIGNMENT = """\
def gd(problem, x0, step=None):
    x = x0
    while True:
        g = np.zeros(len(x))
        for j in range(len(x)):
            g[j] = problem.grad(x)[{}]
        x = x - step * g
        yield x
"""
REMOVED_FEATURES = {
    "row_stack": GD_TEMPLATE.format("x - step * np.row_stack([problem.grad(x)])[0]"),
    "one entry": GD_TEMPLATE.format("x - float(np.array([step])) * problem.grad(x)"),
    "with a sequence|one entry": ELEMENT_ASSIGNMENT.format("j : j + 1"),
    "newshape": GD_TEMPLATE.format("x - step * np.reshape(problem.grad(x), newshape=-1)"),
    "generator": GD_TEMPLATE.format("x - np.sum(s for s in [step]) * problem.grad(x)"),
    "import name 'trapz'": "from numpy import trapz\n"
    + GD_TEMPLATE.format("x - trapz([step] * 2) * problem.grad(x)"),
}
GD_USING_HELPER = GD_TEMPLATE.format("x - get_step(step) * problem.grad(x)")
HELPER_WITH_REMOVED_FEATURE = "get_step = np.trapz([1, 1]).__mul__"
TYPO_GD = GD_TEMPLATE.format("x - step * problem.grad(x) + np.zeroes(len(x))")


@pytest.fixture(scope="module")
def grade_gd(course_template, tmp_path_factory):
    bundle, limits = Bundle.of(course_template, LAB), read_limits(course_template)
    path = tmp_path_factory.mktemp("versions") / "work.ipynb"

    def grade(source, saved_output="", python_version=None, earlier_cell="pass"):
        notebook = insert_code_cell(make_solved_notebook(course_template, gd=source), earlier_cell)
        find_cell(notebook, "check_gd").outputs = [new_output("stream", text=saved_output)]
        if python_version:
            notebook.metadata.language_info.version = python_version
        nbformat.write(notebook, path)
        return grade_notebook(bundle, path, limits).outcome.answers["check_gd"].result

    return grade


@pytest.mark.parametrize("saved_output", [PASSED_OUTPUT, ""], ids=["saved", "cleared"])
@pytest.mark.parametrize("cause", REMOVED_FEATURES)
def test_removed_feature_needs_review(grade_gd, cause, saved_output):
    result = grade_gd(REMOVED_FEATURES[cause], saved_output)
    assert (result.share, result.mistake) == (0, "")
    assert any(phrase in result.review_reason for phrase in cause.split("|"))
    assert format_versions() in result.review_reason
    assert (COLAB_VERSIONS if saved_output else "not recorded") in result.review_reason
    assert "spelling" not in result.text and "shapes do not fit" not in result.text


@pytest.mark.parametrize(
    "source", [TYPO_GD, ELEMENT_ASSIGNMENT.format(":"), WRONG_GD, CORRECT_GD + "  ) ("]
)
def test_ordinary_mistake_needs_no_review(grade_gd, source):
    result = grade_gd(source)
    assert (result.share, result.review_reason) == (0, "")


def test_error_that_student_saw_needs_no_review(grade_gd):
    saved_output = (
        f"Checking with {COLAB_VERSIONS}.\n"
        "AttributeError: module 'numpy' has no attribute 'zeroes'\ngd does not pass yet."
    )
    result = grade_gd(TYPO_GD, saved_output, earlier_cell="np.trapz([1, 2])")
    assert (result.mistake, result.review_reason) == ("no_attribute", "")


def test_removed_feature_after_many_failures_needs_review(grade_gd):
    failing = [f"undefined_{index}" for index in range(MAX_LISTED_FAILURES)]
    earlier_cell = "\n".join([*failing, HELPER_WITH_REMOVED_FEATURE])
    assert "trapz" in grade_gd(GD_USING_HELPER, earlier_cell=earlier_cell).review_reason


@pytest.mark.parametrize(
    ("helper", "cause"),
    [(HELPER_WITH_REMOVED_FEATURE, "trapz"), ("get_step = lambda step: step ?? 1", "SyntaxError")],
)
def test_saved_pass_names_version_error_in_earlier_cell(grade_gd, helper, cause):
    result = grade_gd(GD_USING_HELPER, "✓ gd is right on every case.", NEWER_PYTHON, helper)
    assert "shows 100%" in result.review_reason
    assert cause in result.review_reason and cause in result.text


def test_unknown_name_needs_review_if_libraries_differ(grade_gd):
    assert "zeroes" in grade_gd(TYPO_GD, f"Checking with {COLAB_VERSIONS}.").review_reason
    assert grade_gd(TYPO_GD, f"Checking with {format_versions()}.").review_reason == ""


@pytest.mark.parametrize("in_helper", [False, True])
def test_newer_syntax_needs_review(grade_gd, in_helper):
    helper = "def get_step(step):\n    return step ?? 1\n"
    cells = (GD_USING_HELPER, helper) if in_helper else (helper + GD_USING_HELPER, "pass")
    result = grade_gd(cells[0], python_version=NEWER_PYTHON, earlier_cell=cells[1])
    assert "SyntaxError" in result.review_reason and NEWER_PYTHON in result.review_reason


def test_saved_output_earns_no_points_and_holds_row_back(course):
    notebook = make_solved_notebook(course, gd=WRONG_GD)
    find_cell(notebook, "check_gd").outputs = [new_output("stream", text=PASSED_OUTPUT)]
    results = LabResults.from_submissions(course, {"synthetic": notebook})
    assert results.rows["synthetic"]["gd"] == "0"
    assert "gd needs a person" in results.rows["synthetic"]["status"]
    assert "shows 100% of the points" in results.read_report()
    assert results.get_outcome("synthetic").grader_versions == format_versions()
    assert COLAB_VERSIONS in results.read_feedback("synthetic")


@pytest.mark.parametrize(
    ("saved_share", "needs_review"), [("a third", False), ("two thirds", True)]
)
def test_saved_partial_credit_is_compared(grade_gd, saved_share, needs_review):
    saved_output = f"As it stands, it earns {saved_share} of the points.\ngd does not pass yet."
    result = grade_gd(GD_TEMPLATE.format("x + step * problem.grad(x)"), saved_output)
    assert (result.share, bool(result.review_reason)) == (pytest.approx(1 / 3), needs_review)


def test_ordinary_test_that_passed_in_notebook_needs_review(course):
    answer = make_nbgrader_cell(
        "one", "### BEGIN SOLUTION\none = 1\n### END SOLUTION", solution=True
    )
    test = make_nbgrader_cell("test_one", "assert one == 1", 1, locked=True)
    edit_source(course, lambda notebook: notebook.cells.extend([answer, test]))
    notebooks = {
        name: make_solved_notebook(course, one="one = 2") for name in ("executed", "unexecuted")
    }
    find_cell(notebooks["executed"], "test_one").execution_count = 7
    results = LabResults.from_submissions(course, notebooks)
    review_reasons = [
        results.get_row(name).question_scores["test_one"].result.review_reason for name in notebooks
    ]
    assert list(map(bool, review_reasons)) == [True, False]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (CORRECT_GD, {"gd": 1}),
        (GD_TEMPLATE.format("x + step * problem.grad(x)"), {"gd": 1 / 3}),
        (WRONG_GD, {"gd": 0}),
        ("def gd(problem, x0, step):\n    raise NotImplementedError", {}),
    ],
)
def test_output_of_check_is_parsed(source, expected, monkeypatch):
    shell, stdout = InteractiveShell(), io.StringIO()
    shell.kernel = True
    monkeypatch.setattr(self_check, "_get_ipython_shell", lambda: shell)
    monkeypatch.setattr("IPython.display.display", lambda data, raw: print(data["text/plain"]))
    self_check.print_versions_once.cache_clear()
    shell.run_cell(f"from labsolvers import check\n{source}")
    with contextlib.redirect_stdout(stdout):
        for _ in range(2):
            shell.run_cell("check(gd)")
    outputs = [new_output("stream", text=stdout.getvalue())]
    saved = read_saved_output(new_notebook(cells=[new_code_cell(outputs=outputs)]))
    assert (saved.shares, saved.versions) == (expected, format_versions())
    assert stdout.getvalue().count("Checking with") == 1
