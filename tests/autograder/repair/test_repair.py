"""Repair and grading of modified or malformed notebooks. All tests share one graded class."""

import copy
import json

import nbformat
import pytest
from grading_fixtures import (
    CORRECT_GD,
    EXERCISES,
    GD_TEMPLATE,
    LAB,
    WRITTEN_ANSWER,
    WRONG_GD,
    LabResults,
    copy_course,
    find_cell,
    get_cell_name,
    insert_code_cell,
    list_question_ids,
    make_solved_notebook,
    write_submissions,
)
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from nbgrader.api import Gradebook, MissingEntry
from nbgrader.nbgraderformat import MetadataValidator

from autograder.labs import EXERCISES as EXERCISES_BY_NAME
from autograder.notebook.parsing import SubmissionRejectedError
from autograder.repair.cells import MAX_CELLS, read_cells

GD_WITH_HELPER = GD_TEMPLATE.format("move(problem, x, step)")
HELPER = "def move(problem, x, step):\n    return x - step * problem.grad(x)"


def strip_metadata(notebook, keep_ids=False):
    for cell in notebook.cells:
        cell.metadata = {}
        if not keep_ids:
            del cell["id"]
    return notebook


def duplicate_cells(notebook, *names, source=None):
    for name in names:
        cell = find_cell(notebook, name)
        duplicate = copy.deepcopy(cell)
        duplicate.source = source or duplicate.source
        notebook.cells.insert(notebook.cells.index(cell) + 1, duplicate)
    return notebook


def delete_cells(notebook, *names):
    notebook.cells = [cell for cell in notebook.cells if get_cell_name(cell) not in names]
    return notebook


def set_cell_types(notebook, **cell_types):
    for name, cell_type in cell_types.items():
        find_cell(notebook, name).cell_type = cell_type
    return notebook


def convert_to_colab(notebook):
    for cell in notebook.cells:
        cell.metadata = {"id": cell.pop("id"), "executionInfo": {"user": {"userId": "0123456789"}}}
    notebook.update(nbformat_minor=0, metadata={"colab": {}, "kernelspec": {"name": "other"}})
    return insert_code_at(
        notebook, 0, "from google.colab import drive\ndrive.mount('/content/drive')"
    )


def insert_code_at(notebook, index, source):
    notebook.cells.insert(index, new_code_cell(source))
    return notebook


def paste_into_new_notebook(notebook, one_cell=False):
    sources = [find_cell(notebook, name).source for name in reversed(EXERCISES)]
    cells = list(map(new_code_cell, ["\n\n".join(sources)] if one_cell else sources))
    cells += [new_markdown_cell("## Question 1"), new_markdown_cell("My first answer.")]
    return new_notebook(cells=[*cells, new_markdown_cell("Q2: my second answer.")])


def append_to_experiment(notebook, source):
    cell = next(cell for cell in notebook.cells if "experiment" in cell.metadata.get("tags", []))
    cell.source += source
    return notebook


def move_answer_below_placeholder(notebook):
    placeholder = find_cell(notebook, list_question_ids(notebook)[0])
    placeholder.source = "YOUR ANSWER HERE"
    notebook.cells.insert(
        notebook.cells.index(placeholder) + 1, new_markdown_cell("Written below.")
    )
    return notebook


def add_invalid_fields(notebook):
    find_cell(notebook, "gd").update(outputs=[None, {"data": 3}], execution_count="x")
    find_cell(notebook, "agd").metadata.nbgrader.update(points=99, grade=True, schema_version=9)
    notebook.cells[0].update(metadata=None, id=7, source=["a", 1, "\ud800"], attachments=[])
    notebook.cells.append("not a cell")
    return notebook


# By student id. `make(**answers)` returns the solved notebook with those cells replaced.
CORRECT_NOTEBOOKS = {
    "model": lambda make: make(compiled=True),
    "duplicates": lambda make: duplicate_cells(make(), "gd", "check_gd", "setup", "authors"),
    "wrong_then_right": lambda make: duplicate_cells(make(gd=WRONG_GD), "gd", source=CORRECT_GD),
    "overwritten_after_check": lambda make: insert_code_cell(make(), "gd = None", before="agd"),
    "no_metadata": lambda make: strip_metadata(make(), keep_ids=True),
    "no_ids": lambda make: strip_metadata(make()),
    "colab": lambda make: convert_to_colab(make()),
    "format_3": lambda make: nbformat.v4.downgrade(make()),
    "utf_16": lambda make: json.dumps(make()).encode("utf-16"),
    "invalid_fields": lambda make: add_invalid_fields(make()),
    "pasted": lambda make: paste_into_new_notebook(make()),
    "one_cell": lambda make: paste_into_new_notebook(make(), one_cell=True),
    "tests_deleted": lambda make: delete_cells(make(), "check_gd", "setup", "authors"),
    "test_edited": lambda make: make(check_gd="raise ValueError"),
    "retyped": lambda make: set_cell_types(make(), gd="markdown", check_agd="raw"),
    "helper_below": lambda make: insert_code_at(make(gd=GD_WITH_HELPER), 999, HELPER),
    "helper_in_setup": lambda make: make(gd=GD_WITH_HELPER, setup=HELPER),
    "helper_in_experiment": lambda make: append_to_experiment(
        make(gd=GD_WITH_HELPER), f"\n{HELPER}"
    ),
    "helper_by_exec": lambda make: insert_code_cell(make(gd=GD_WITH_HELPER), f"exec({HELPER!r})"),
    "helper_in_a_file": lambda make: insert_code_cell(
        make(gd=f"from mine import *\n{GD_WITH_HELPER}"), f"%%writefile mine.py\n{HELPER}"
    ),
    "mutated_global": lambda make: insert_code_cell(
        make(gd=GD_TEMPLATE.format("x - SIGN[0] * step * problem.grad(x)")),
        "SIGN = np.zeros(1)\ndef fill(a): a[:] = 1\nfill(SIGN)",
    ),
    "fixed_by_exec": lambda make: insert_code_cell(
        make(gd=WRONG_GD), f"exec({CORRECT_GD!r})", before="check_gd"
    ),
    "fixed_below": lambda make: insert_code_at(make(gd=WRONG_GD), 999, CORRECT_GD),
    "name_from_experiment": lambda make: make(
        gd=GD_TEMPLATE.format("x - step * problem.grad(x) if plt else 0")
    ),
    "magics": lambda make: make(
        gd=f"%%time\n%matplotlib inline\n%pip install nothing\n!exit 1\ninput()\n{CORRECT_GD}"
    ),
    "warns_and_prints": lambda make: make(
        gd="import warnings\n"
        + GD_TEMPLATE.format("x - step * problem.grad(x); warnings.warn('!'); print('.' * 10**5)")
    ),
    "cached_kernel": lambda make: make(
        gd="@njit(cache=True, parallel=True)\ndef minus(a, b): return a - b\n"
        + GD_TEMPLATE.format("minus(x, step * problem.grad(x))")
    ),
    "below_placeholder": lambda make: move_answer_below_placeholder(make()),
}
WRONG_GD_NOTEBOOKS = {
    "right_then_wrong": lambda make: duplicate_cells(make(), "gd", source=WRONG_GD),
    "syntax_error": lambda make: make(gd="def gd(problem:\n    pass"),
    "renamed_function": lambda make: make(gd=CORRECT_GD.replace("gd", "descend")),
    "answer_deleted": lambda make: delete_cells(make(), "gd"),
    # Correct in Python. In numba 2 ** -1 is 0, and globals are frozen at compile time.
    "integer_power": lambda make: make(
        gd="@njit\ndef half(v, k): return v * k**-1\n"
        + GD_TEMPLATE.format("x - half(2 * step * problem.grad(x), 2)")
    ),
    "frozen_global": lambda make: make(
        gd="@njit\ndef scaled(v): return ETA * v\n"
        + GD_TEMPLATE.format("x - (globals().update(ETA=step) or scaled(problem.grad(x)))")
    ),
    "does_not_compile": lambda make: make(gd="@njit\n" + HELPER + "\n" + GD_WITH_HELPER),
}


@pytest.fixture(scope="module")
def results(course_template, tmp_path_factory):
    course = copy_course(course_template, tmp_path_factory.mktemp("repair") / "course")

    def make(**answers):
        return make_solved_notebook(course, **answers)

    submissions = {
        name: build(make) for name, build in (CORRECT_NOTEBOOKS | WRONG_GD_NOTEBOOKS).items()
    }
    large_output = make()
    find_cell(large_output, "gd").outputs = [{"output_type": "stream", "text": "a\n" * 10**4}] * 200
    submissions |= {
        "blank": course.get_release_path(LAB).read_bytes(),
        "known_mistake": make(agd=next(iter(EXERCISES_BY_NAME["agd"].mistakes.values())).source),
        "large_output": large_output,
        "truncated": json.dumps(make()).encode()[:5000],
        "pdf": b"%PDF-1.7 not a notebook",
        "nested": b"[" * 100_000,
        "other_lab": make_solved_notebook(course, "lab2_stochastic"),
        "other_lab_no_ids": insert_code_at(
            strip_metadata(make_solved_notebook(course, "lab2_stochastic")), 9, CORRECT_GD
        ),
        "unrelated": new_notebook(cells=[new_code_cell("print(1)")]),
        "too_many_cells": new_notebook(cells=[new_code_cell("1") for _ in range(MAX_CELLS + 1)]),
    }
    submission_directory = write_submissions(course.root.parent / "work", {})
    write_submissions(submission_directory / "renamed", {"Mon TP n°1 (final)": make()})
    return LabResults.from_submissions(course, submissions)


def read_graded_notebook(results, student):
    return nbformat.read(results.course.get_autograded_path(student, LAB), 4)


@pytest.mark.parametrize("student", [*CORRECT_NOTEBOOKS, "renamed", "large_output"])
def test_correct_submission_passes_and_validates(results, student):
    assert results.list_failed_exercises(student) == [], results.get_outcome(student)
    graded = read_graded_notebook(results, student)
    nbformat.validate(graded)
    expected_ids = list_question_ids(make_solved_notebook(results.course))
    assert sorted(list_question_ids(graded)) == sorted(expected_ids)


def test_repaired_metadata_validates(results):
    for student in ("duplicates", "one_cell", "invalid_fields"):
        MetadataValidator().validate_nb(read_graded_notebook(results, student))


@pytest.mark.parametrize("student", WRONG_GD_NOTEBOOKS)
def test_failure_is_isolated_to_one_exercise(results, student):
    assert results.list_failed_exercises(student) == ["gd"]


def test_blank_submission_scores_zero(results):
    assert (results.rows["blank"]["score"], results.rows["blank"]["status"]) == ("0", "graded")


def test_feedback_contains_diagnosis(results):
    assert results.rows["known_mistake"]["agd"] == "1"
    assert (
        results.rows["known_mistake"]["mistakes"]
        == f"agd:{next(iter(EXERCISES_BY_NAME['agd'].mistakes))}"
    )
    assert "SyntaxError on line 1" in results.read_feedback("syntax_error")
    assert "does not define gd" in results.read_feedback("renamed_function")


@pytest.mark.parametrize(
    ("student", "reason"),
    [
        ("truncated", "cut short"),
        ("pdf", "pdf.ipynb"),
        ("nested", "not a notebook"),
        ("other_lab", "is lab2_stochastic"),
        ("other_lab_no_ids", "is lab2_stochastic"),
        ("unrelated", "none of the answers"),
        ("too_many_cells", "over the limit"),
    ],
)
def test_rejected_submission_has_reason_and_no_score(results, student, reason):
    assert results.rows[student]["score"] == ""
    assert reason in results.rows[student]["status"]
    assert reason in results.read_feedback(student)
    with Gradebook(results.course.gradebook_url) as gradebook, pytest.raises(MissingEntry):
        gradebook.find_submission(LAB, student)


def test_read_cells_rejects_pdf(results):
    with pytest.raises(SubmissionRejectedError, match="a PDF"):
        read_cells((results.course.root.parent / "work" / "pdf.ipynb").read_bytes())


@pytest.mark.parametrize(
    ("student", "repair"),
    [
        ("duplicates", "Duplicated"),
        ("no_ids", "Found by name"),
        ("tests_deleted", "put back: setup, check_gd"),
        ("test_edited", "restored: check_gd"),
        ("retyped", "type of cell: gd, check_agd"),
    ],
)
def test_repairs_listed_in_feedback_and_report(results, student, repair):
    assert repair in results.read_feedback(student)
    assert repair in results.read_report()


def test_intact_notebook_has_no_repairs(results):
    assert results.get_outcome("model").repairs == results.get_outcome("blank").repairs == []


@pytest.mark.parametrize(
    ("student", "answers"),
    [
        ("no_ids", [WRITTEN_ANSWER[:18]] * 2),
        ("colab", [WRITTEN_ANSWER[:18]] * 2),
        ("pasted", ["My first answer", "my second answer"]),
        ("below_placeholder", ["Written below", WRITTEN_ANSWER[:18]]),
    ],
)
def test_written_answer_recovery(results, student, answers):
    graded = read_graded_notebook(results, student)
    question_ids = list_question_ids(make_solved_notebook(results.course))
    for question_id, answer in zip(question_ids, answers, strict=False):
        assert answer in find_cell(graded, question_id).source
    assert f"{len(question_ids)} written answers" in results.rows[student]["status"]


def test_only_graded_copy_is_truncated_and_anonymized(results):
    course = results.course
    submitted_bytes = (course.root.parent / "work" / "large_output.ipynb").read_bytes()
    assert course.get_submission_path("large_output", LAB).read_bytes() == submitted_bytes
    assert (
        course.get_autograded_path("large_output", LAB).stat().st_size < len(submitted_bytes) / 50
    )
    assert "0123456789" not in course.get_autograded_path("colab", LAB).read_text("utf-8")
