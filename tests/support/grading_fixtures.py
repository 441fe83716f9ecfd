"""Builds submissions from a course's own notebooks, and reads their grading results."""

import csv
import json
import shutil

import nbformat
from nbformat.v4 import new_code_cell
from nbgrader.api import Gradebook

from autograder.authoring import release_course
from autograder.course import Course
from autograder.gradebook.sync import read_score_table
from autograder.grading.batch import grade_lab

LAB = "lab1_gradient"
EXERCISES = ["poisson_grad", "gd", "agd", "coordinate_descent"]
WRITTEN_ANSWER = "A synthetic answer with $\\frac{L}{\\mu}$ in it."
GD_TEMPLATE = """\
def gd(problem, x0, step=None):
    x = x0
    while True:
        x = {}
        yield x
"""
CORRECT_GD = GD_TEMPLATE.format("x - step * problem.grad(x)")
WRONG_GD = GD_TEMPLATE.format("x + problem.grad(x) / problem.L")  # two mistakes, which earn nothing


def get_cell_name(cell):
    return cell.metadata.get("nbgrader", {}).get("grade_id", "")


def find_cell(notebook, name):
    return next(cell for cell in notebook.cells if get_cell_name(cell) == name)


def list_question_ids(notebook):
    return [name for name in map(get_cell_name, notebook.cells) if name.startswith("question_")]


def make_solved_notebook(course, lab=LAB, compiled=False, **answers):
    """Return the release with the model answers, except for the cells in `answers`.

    Unless `compiled` is true, `@njit` is removed, for speed.
    """
    notebook = nbformat.read(course.get_release_path(lab), 4)
    source = nbformat.read(course.get_source_path(lab), 4)
    for cell in notebook.cells:
        if cell.metadata.get("nbgrader", {}).get("solution"):
            answer = find_cell(source, get_cell_name(cell)).source
            answer = answer if compiled else answer.replace("@njit(boundscheck=True)\n", "")
            cell.source = WRITTEN_ANSWER if cell.cell_type == "markdown" else answer
        cell.source = answers.get(get_cell_name(cell), cell.source)
    return notebook


def insert_code_cell(notebook, source, before="gd"):
    notebook.cells.insert(notebook.cells.index(find_cell(notebook, before)), new_code_cell(source))
    return notebook


def copy_course(template, directory, settings=""):
    course = Course.open(shutil.copytree(template.root, directory))
    course.config_path.write_text(course.config_path.read_text() + settings)
    return course


def edit_source(course, mutate, lab=LAB):
    """Call `mutate` on the source notebook of `lab`, save it, and release the course."""
    notebook = nbformat.read(course.get_source_path(lab), 4)
    mutate(notebook)
    nbformat.write(notebook, course.get_source_path(lab))
    release_course(course)


def write_submissions(directory, notebooks):
    directory.mkdir(exist_ok=True)
    for student, notebook in notebooks.items():
        data = notebook if isinstance(notebook, bytes) else json.dumps(notebook).encode()
        (directory / f"{student}.ipynb").write_bytes(data)
    return directory


def read_nbgrader_scores(course, student, lab=LAB):
    """Return the scores by cell name, as nbgrader's own API reads them."""
    with Gradebook(course.gradebook_url) as gradebook:
        grades = gradebook.find_submission_notebook(lab, lab, student).grades
        return {grade.name: grade.score for grade in grades}


class LabResults:
    """The results of a graded lab. `rows` holds grades.csv by student."""

    def __init__(self, course, lab=LAB):
        self.course, self.lab = course, lab
        with (course.get_results_directory(lab) / "grades.csv").open(encoding="utf-8") as file:
            self.rows = {row["student"]: row for row in csv.DictReader(file)}

    @classmethod
    def from_submissions(cls, course, notebooks, lab=LAB):
        grade_lab(course, lab, write_submissions(course.root.parent / "work", notebooks))
        return cls(course, lab)

    def list_failed_exercises(self, student):
        """Return the exercises on which `student` scored 0."""
        row = self.rows[student]
        assert row["score"], row["status"]
        exercises = list(row)[4 : list(row).index("mistakes")]
        return [name for name in exercises if float(row[name]) == 0]

    def get_row(self, student):
        rows = read_score_table(self.course, self.lab).rows
        return next(row for row in rows if row.student == student)

    def get_outcome(self, student):
        return self.get_row(student).outcome

    def get_result(self, student, exercise="gd"):
        return self.get_row(student).question_scores[f"check_{exercise}"].result

    def read_report(self):
        return (self.course.get_results_directory(self.lab) / "report.html").read_text("utf-8")

    def read_feedback(self, student):
        return self.course.get_feedback_path(student, self.lab).read_text(encoding="utf-8")
