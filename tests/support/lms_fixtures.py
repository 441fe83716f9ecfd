"""A course of two small labs with a fake evaluator, so that grading runs no student code."""

import csv
import io
import json
import shutil
import zipfile
from itertools import zip_longest
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from nbgrader.api import Gradebook

from autograder.authoring import release_course
from autograder.cli import main
from autograder.course import Course
from autograder.evaluation.evaluator import EvaluationResult
from autograder.gradebook.models import AutogradeResult
from autograder.grading import batch, pipeline
from autograder.intake.collect import collect_submissions
from autograder.notebook.cells import get_grade_id
from autograder.reports.publish import publish_results

LAB, OTHER_LAB = "lab1_gradient", "lab2_stochastic"
EXERCISES = {LAB: ["gd", "agd"], OTHER_LAB: ["sgd", "sag"]}
TITLES = {LAB: "Lab 1: Gradient descent", OTHER_LAB: "Lab 2: Stochastic gradients"}
WRITTEN_QUESTION = "question_steps"  # 4 points; each exercise has 3
CODE_STUB = "raise NotImplementedError  # replace this line with your code"
MODEL_ANSWER = (
    "A longer step multiplies the steepest part of the error by a factor below minus one, "
    "so that part grows at every step while all of the others still shrink towards zero."
)
MARKING_GUIDE = f"""=== BEGIN SOLUTION ===
**Model answer.** {MODEL_ANSWER}

**Marking guide.**

- 1 point: You name the factor $1 - \\eta L$. Accept it in words.
- 3 points: You say what grows.
=== END SOLUTION ==="""
RESULTS = {  # by the first key that occurs in the answer's source
    "NotImplementedError": AutogradeResult(0, "This is not written yet.", "blank"),
    "uphill": AutogradeResult(0, "It climbs.", "uphill"),
    "strange": AutogradeResult(0, "x first differs in step 2."),
    "torch": AutogradeResult(
        0, "It stopped.", review_reason="ModuleNotFoundError: No module named 'torch'"
    ),
    "": AutogradeResult(1, "It is right on every case."),
}


def make_cell(name, source, kind="code", **flags):
    defaults = {"schema_version": 3, "grade": False, "solution": False, "locked": False}
    metadata = {"nbgrader": defaults | {"grade_id": name} | flags} if flags else {}
    code_fields = {"outputs": [], "execution_count": None} if kind == "code" else {}
    return {"cell_type": kind, "id": name, "source": source, "metadata": metadata, **code_fields}


def make_notebook(
    answer="return 1",
    lab=LAB,
    authors=(),
    answered_count=2,
    second_answer=None,
    text=None,
    **metadata,
):
    """Return notebook bytes. `second_answer` defaults to `answer`; `text` is the written answer."""
    cells = [make_cell("title", f"# {TITLES[lab]}", "markdown")]
    cells.append(make_cell("authors", f"AUTHORS = {list(authors)}", locked=False))
    bodies = [answer, second_answer or answer][:answered_count]
    for name, body in zip_longest(EXERCISES[lab], bodies, fillvalue=CODE_STUB):
        cells.append(make_cell(name, f"def {name}():\n    {body}", solution=True))
        cells.append(
            make_cell(f"check_{name}", f"check({name})", grade=True, locked=True, points=3)
        )
    if text is None:
        text = f"I wrote {answer}." if answered_count else "YOUR ANSWER HERE"
    cells.append(make_cell("asks", "### Question 1 (4 points)\n\nWhy does it fail?", "markdown"))
    cells.append(make_cell(WRITTEN_QUESTION, text, "markdown", grade=True, solution=True, points=4))
    metadata["kernelspec"] = {"name": "python3", "language": "python", "display_name": "Python"}
    top_level_fields = {"metadata": metadata, "nbformat": 4, "nbformat_minor": 5}
    return json.dumps({"cells": cells, **top_level_fields}).encode()


def make_fake_evaluator(bundle, limits):
    def evaluate_notebook(notebook, files):
        sources = {get_grade_id(cell): cell.source for cell in notebook.cells}
        results = {
            test: next(RESULTS[word] for word in RESULTS if word in sources[test[len("check_") :]])
            for test in bundle.hidden_case_paths
        }
        return EvaluationResult(results, [])

    return SimpleNamespace(
        evaluate_notebook=evaluate_notebook, sandbox=SimpleNamespace(close=lambda: None)
    )


@pytest.fixture(scope="session")
def small_template(course_template, tmp_path_factory):
    course = Course(tmp_path_factory.mktemp("small") / "course")
    shutil.copytree(course_template.cases_directory, course.cases_directory)
    shutil.copy(course_template.config_path, course.config_path)
    model_answer = "### BEGIN SOLUTION\n    return 1\n    ### END SOLUTION"
    for lab in EXERCISES:
        notebook = make_notebook(model_answer, lab, text=MARKING_GUIDE)
        write_files(course.root, {course.get_source_path(lab): notebook})
    release_course(course, skip_verification=True)
    return course


@pytest.fixture(name="course")
def small_course(small_template, tmp_path, monkeypatch):
    for module in (batch, pipeline):
        monkeypatch.setattr(module, "get_evaluator", make_fake_evaluator)
    return Course(shutil.copytree(small_template.root, tmp_path / "course"))


def write_files(directory, files):
    for name, data in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(data)
    return directory


def make_zip(files, day=None):
    """Return a zip of `files` as bytes. `day` sets their date, in January 2027."""
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name, (2027, 1, day, 12, 0, 0)) if day else name
            archive.writestr(entry, content)
    return data.getvalue()


def write_download(course, files, name="download.zip", day=None):
    return write_files(course.root.parent, {name: make_zip(files, day)}) / name


def collect_files(course, files, name="download.zip", **options):
    """Collect a zip of `files`, and return its submissions by student id."""
    submissions = collect_submissions(course, LAB, write_download(course, files, name), **options)
    return {submission.student: submission for submission in submissions}


def grade_files(course, files, lab=LAB, name="download.zip", day=None):
    return batch.grade_lab(course, lab, write_download(course, files, name, day))


def run_optlab(course, *arguments, exit_code=0):
    command = [*map(str, arguments), "--course", str(course.root)]
    result = CliRunner().invoke(main, command, catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result.output


def set_formgrader_grade(
    course, student, points=..., comment=..., extra=..., question=WRITTEN_QUESTION, lab=LAB
):
    """Edit nbgrader's tables as formgrader's server does. `...` leaves a value unchanged."""
    with Gradebook(course.gradebook_url) as gradebook:
        grade = gradebook.find_grade(question, lab, lab, student)
        if points is not ...:
            grade.manual_score = points
            grade.needs_manual_grade = points is None and grade.auto_score is None
        if extra is not ...:
            grade.extra_credit = extra
        if comment is not ...:
            comment_row = gradebook.find_comment(question.removeprefix("check_"), lab, lab, student)
            comment_row.manual_comment = comment
        gradebook.db.commit()


def set_points(course, question, points):
    source = json.loads(course.get_source_path(LAB).read_bytes())
    cell = next(cell for cell in source["cells"] if cell["id"] == question)
    cell["metadata"]["nbgrader"]["points"] = points
    course.get_source_path(LAB).write_text(json.dumps(source))


def read_csv(path, **options):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, **options))


def read_grades(course, lab=LAB):
    """Publish the results, and return the rows of grades.csv by student id."""
    publish_results(course, lab)
    return {
        row["student"]: row for row in read_csv(course.get_results_directory(lab) / "grades.csv")
    }


def read_scores(course, lab=LAB):
    return {student: row["score"] for student, row in read_grades(course, lab).items()}


def read_feedback(course, student, lab=LAB):
    return course.get_feedback_path(student, lab).read_text("utf-8")


def read_report(course):
    return (course.get_results_directory(LAB) / "report.html").read_text("utf-8")


def make_moodle_path(name, number, file="a.ipynb"):
    return f"{name}_{number}_assignsubmission_file/{file}"


def write_moodle_sheet(course, people, maximum=10, **columns):
    """`people` maps a participant number to a name, and each of `columns` maps it to a value."""
    header = ["Identifier", "Full name", *columns, "Grade", "Maximum Grade"]
    rows = [
        [f"Participant {n}", name, *(cells.get(n, "") for cells in columns.values()), "", maximum]
        for n, name in people.items()
    ]
    return write_sheet(course, [header, *rows])


def write_sheet(course, rows, name="sheet.csv", encoding="utf-8", **options):
    with (course.root.parent / name).open("w", encoding=encoding, newline="") as file:
        csv.writer(file, **options).writerows(rows)
    return course.root.parent / name


def read_filled_sheet(course, lab=LAB):
    return read_csv(course.get_results_directory(lab) / "sheet-filled.csv")
