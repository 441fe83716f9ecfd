"""The grader reproduces the notebook's verdict, or flags the test for manual review."""

import base64
import re

import pytest
from agreement import SCENARIOS, compare_verdicts
from grading_fixtures import (
    CORRECT_GD,
    GD_TEMPLATE,
    LAB,
    WRONG_GD,
    find_cell,
    insert_code_cell,
    list_question_ids,
    make_solved_notebook,
)
from nbformat import writes

from autograder.authoring.sources import build_source_notebook
from autograder.bundle import Bundle
from autograder.common.files import write_files
from autograder.grading.pipeline import grade_notebook
from autograder.grading.settings import read_limits
from autograder.labs import LABS
from autograder.notebook.cells import is_experiment
from autograder.notebook.statements import get_bound_names
from labsolvers.checking.judging import diagnosis


def test_verdicts_match_jupyter_kernel(course_template):
    comparisons = list(compare_verdicts(course_template, count=7, seed=0, with_experiments=False))
    assert {comparison.scenario for comparison in comparisons} == set(SCENARIOS)
    assert [pair for pair in comparisons if pair.in_jupyter != pair.in_grader] == []
    assert 8 <= sum(comparison.in_jupyter for comparison in comparisons) <= 27


@pytest.fixture
def grade_with_files(course_template, tmp_path):
    def grade(notebook, lab=LAB, **files):
        write_files(tmp_path, {"work.ipynb": writes(notebook).encode(), **files})
        bundle = Bundle.of(course_template, lab)
        return grade_notebook(bundle, tmp_path / "work.ipynb", read_limits(course_template))

    return grade


def get_result(graded, exercise="gd"):
    return graded.outcome.answers[f"check_{exercise}"].result


TORCH_GD = GD_TEMPLATE.format("x - step * torch.tensor(problem.grad(x)).numpy()")
POOL_CELL = "from multiprocessing import Pool\nSIGN = Pool(1).map(abs, [1])[0]"


@pytest.mark.parametrize(
    ("earlier_cell", "answer", "cause"),
    [
        ("import no_such_torch as torch", TORCH_GD, "No module named 'no_such_torch'"),
        ("", GD_TEMPLATE.format("__import__('no_such_torch')"), "No module named 'no_such_torch'"),
        ("from unsent import gd", None, "No module named 'unsent'"),
        ("SIGN = np.loadtxt('unsent.txt')", GD_TEMPLATE.format("x * SIGN"), "FileNotFoundError"),
        pytest.param(
            POOL_CELL, GD_TEMPLATE.format("x * SIGN"), "PermissionError", marks=pytest.mark.confined
        ),
        ("%run unsent.py", GD_TEMPLATE.format("x * SIGN"), "unsent.py"),
        ("SIGN = !echo 1", GD_TEMPLATE.format("x * SIGN"), "shell command"),
        ("SIGN = await f()", GD_TEMPLATE.format("x * SIGN"), "await"),
        ("from google.colab import drive", WRONG_GD, None),
        ("undefined", WRONG_GD, None),
        ("import no_such_torch", None, None),
    ],
)
def test_sandbox_limit_needs_review(course_template, grade_with_files, earlier_cell, answer, cause):
    stub = find_cell(Bundle.of(course_template, LAB).notebook, "gd").source
    graded = grade_with_files(
        insert_code_cell(make_solved_notebook(course_template, gd=answer or stub), earlier_cell)
    )
    assert get_result(graded).share < 1 == get_result(graded, "agd").share
    if cause:
        assert cause in get_result(graded).review_reason and cause in get_result(graded).text
    else:
        assert get_result(graded).review_reason == ""


def test_skipped_statement_and_second_attempt_are_noted(course_template, grade_with_files):
    notebook = insert_code_cell(
        make_solved_notebook(course_template, gd=WRONG_GD), "print(undefined)"
    )
    graded = grade_with_files(insert_code_cell(notebook, CORRECT_GD, before="agd"))
    assert get_result(graded).share == 1
    assert graded.outcome.repairs == [
        "Left out, because it failed: print(undefined)",
        "gd was tested after the cells below it, which it needs.",
    ]


@pytest.mark.parametrize("lab", LABS)
def test_experiments_bind_one_name(lab):
    cells = filter(is_experiment, build_source_notebook(lab).cells)
    assert {get_bound_names(cell.source) for cell in cells} == {frozenset(["experiment"])}


def test_grader_error_propagates(course_template, grade_with_files, monkeypatch):
    monkeypatch.setattr(diagnosis, "compare_cases", lambda *arguments: {}["grader bug"])
    with pytest.raises(KeyError, match="grader bug"):
        grade_with_files(make_solved_notebook(course_template))


@pytest.mark.parametrize("report", ["None", "{'runs': 3}", "{'runs': [{'series': {}}] * 4}"])
def test_forged_report_fails_exercise(course_template, grade_with_files, report):
    source = (
        "import gc\nfor session in gc.get_objects():\n"
        "    if type(session).__name__ == 'WorkerSession':\n"
        f"        session.observe_function = lambda *_: {report}"
    )
    graded = grade_with_files(
        insert_code_cell(make_solved_notebook(course_template), source, before="coordinate_descent")
    )
    assert "could not be read" in get_result(graded, "coordinate_descent").text


def test_attached_images_are_embedded_and_missing_ones_named(course_template, grade_with_files):
    question = list_question_ids(make_solved_notebook(course_template))[0]
    text = "![](my%20deriv.png) <img src='C:\\work\\B.PNG' width=9> ![](lost.png)"
    files = {"my deriv.png": b"one", "figures/b.png": b"two"}
    graded = grade_with_files(make_solved_notebook(course_template, **{question: text}), **files)
    encoded_images = re.findall(r'base64,([^"]*)', find_cell(graded.notebook, question).source)
    one, two, notice = map(base64.b64decode, encoded_images)
    assert (one, two) == (b"one", b"two") and b"lost.png was not sent" in notice
