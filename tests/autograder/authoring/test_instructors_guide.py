"""Runs the examples of docs/instructors.md, on a course that already has grades."""

import re
import sys
import zipfile
from pathlib import Path

import nbformat
from authoring_helpers import LAB, find_cell, keep_first_lab, read_grades

from autograder.authoring import release_course
from autograder.grading.batch import grade_lab

GUIDE = (Path(__file__).parents[3] / "docs" / "instructors.md").read_text("utf-8")


def test_guide_examples(course, tmp_path, monkeypatch):
    keep_first_lab(course)
    work = tmp_path / "work"
    work.mkdir()
    (work / "early.ipynb").write_bytes(course.get_source_path(LAB).read_bytes())
    grade_lab(course, LAB, work)

    monkeypatch.chdir(course.root)
    monkeypatch.syspath_prepend(course.root)
    exercises_path = Path("exercises.py")
    preamble, *examples = re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL)
    for example in examples:
        if example.startswith("# exercises.py"):
            exercises_path.write_text(example, "utf-8")
        else:
            exec(preamble + example, {})
    del sys.modules["exercises"]
    release_course(course)

    handout = zipfile.ZipFile(course.get_handout_path(LAB))
    assert "labsolvers/checking/public/heavy_ball.json" in handout.namelist()
    released_text = handout.read(f"{LAB}.ipynb").decode()
    assert not re.search(r"x - x_old|problem.L / problem.mu\\n|np.diag", released_text)

    notebook = nbformat.read(course.get_source_path(LAB), 4)
    nbformat.write(notebook, work / "right.ipynb")
    for cell_id, old, new in [
        ("heavy_ball", "+ momentum *", "- momentum *"),
        ("condition_number", "problem.L / problem.mu", "1"),
    ]:
        cell = find_cell(notebook, cell_id)
        cell.source = cell.source.replace(old, new)
    nbformat.write(notebook, work / "wrong.ipynb")
    grade_lab(course, LAB, work)

    rows = read_grades(course)
    columns = ["gd", "test_condition_number", "heavy_ball", "score", "max_score"]
    assert {student: [row[name] for name in columns] for student, row in rows.items()} == {
        "early": ["5", "0", "0", "10", "22"],
        "right": ["5", "1", "3", "14", "22"],
        "wrong": ["5", "0", "1", "11", "22"],
    }
    assert "coordinate_descent" not in rows["right"]
    assert rows["wrong"]["mistakes"] == "heavy_ball:brakes"

    # An exercise that changes keeps its cases until the instructor deletes them.
    cases_path = course.public_cases_directory / "heavy_ball.json"
    exercises_path.write_text(exercises_path.read_text("utf-8").replace("brakes", "drags"), "utf-8")
    assert "delete cases/heavy_ball.json" in release_course(course)[0]
    assert "brakes" in cases_path.read_text("utf-8")
    Path("cases/heavy_ball.json").unlink()
    release_course(course)
    assert "drags" in cases_path.read_text("utf-8")
