"""Functions that edit and inspect a course in tests."""

import csv
import shutil
from contextlib import contextmanager

import nbformat

LAB = "lab1_gradient"


def keep_first_lab(course):
    """Delete the source of every other lab, which makes a release faster, and return `course`."""
    for lab in course.labs[1:]:
        shutil.rmtree(course.get_source_path(lab).parent)
    return course


def find_cell(notebook, cell_id):
    return next(cell for cell in notebook.cells if cell.id == cell_id)


@contextmanager
def edit_notebook(path):
    notebook = nbformat.read(path, 4)
    yield notebook
    nbformat.write(notebook, path)


def read_grades(course, lab=LAB):
    with (course.get_results_directory(lab) / "grades.csv").open(encoding="utf-8") as file:
        return {row["student"]: row for row in csv.DictReader(file)}


def snapshot_directory(directory):
    """Return the contents of each non-hidden file under `directory`, by relative path."""
    files = (path for path in directory.rglob("[!.]*") if path.is_file())
    return {path.relative_to(directory): path.read_bytes() for path in files}
