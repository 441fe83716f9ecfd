"""Wrote course-e6aed45.tar.xz. It runs on commit e6aed45 alone, from an empty folder.

A synthetic class is graded, marked by hand and exported, with two labs and changes in mid-term.
"""

import shutil
import subprocess
from pathlib import Path

import nbformat
from nbgrader.api import Gradebook

from autograder.authoring.handouts import zipped
from autograder.course import Course
from autograder.demo import PARTICIPANTS, Writer, moodle_download, moodle_worksheet

LAB, OTHER = "lab1_gradient", "lab3_newton"


def optlab(*arguments):
    subprocess.run(["optlab", *arguments, "--course", "course"], check=True)


def mark(name, cell, points=None, comment=None, extra=None):
    student = f"Synthetic_{name}_{PARTICIPANTS['Synthetic ' + name.replace('_', ' ')]}"
    with Gradebook(course.gradebook_url) as book:
        grade = book.find_grade(cell, LAB, LAB, student)
        grade.manual_score, grade.extra_credit, grade.needs_manual_grade = points, extra, False
        box = book.find_comment(cell.removeprefix("check_"), LAB, LAB, student)
        box.manual_comment = comment
        book.db.commit()


subprocess.run(["optlab", "init", "course"], check=True)
course = Course.open("course")
for lab in {*course.labs} - {LAB, OTHER}:
    for folder in (course.source(lab).parent, course.release(lab).parent):
        shutil.rmtree(folder)
    course.handout(lab).unlink()
shutil.copy(course.source(LAB), "original.ipynb")
Path("lab1.zip").write_bytes(moodle_download(course, LAB))
Path("sheet.csv").write_bytes(moodle_worksheet())
optlab("grade", LAB, "lab1.zip")

for cell in ("question_differences", "question_step_limit", "question_ripples", "question_scales"):
    mark("Right", cell, 2, f"Good, on {cell}: $h^2$.")
    mark("Pair_One", cell, 1.5, "Nearly.")
    mark("Slip", cell, 0.5)
mark("Variants", "question_ripples", 1, "Half of it.", extra=0.25)
mark("Blank", "question_ripples", 2, "Given orally.")
mark("Slips", "check_agd", 1, "One slip.")
optlab("grade", LAB)
mark("Pair_Two", "question_differences", 1, "Your partner wrote this.")

source = nbformat.read(course.source(LAB), 4)
cells = {cell.id: cell for cell in source.cells}
cells["question_ripples"].metadata.nbgrader.points = 3
source.cells.remove(cells["question_scales"])
nbformat.write(source, course.source(LAB))
optlab("release")
again = Writer(course, LAB, seed=1).notebook(["Synthetic Slip"], {})
Path("later.zip").write_bytes(zipped({"Synthetic Slip_105_assignsubmission_file/a.ipynb": again}))
optlab("grade", LAB, "later.zip")
optlab("export", LAB, "sheet.csv", "--partial")

writer = Writer(course, OTHER, seed=0)
work = {
    f"{name}_{number + 100}_assignsubmission_file/a.ipynb": writer.notebook([name], {})
    for name, number in list(PARTICIPANTS.items())[:2]
}
Path("lab3.zip").write_bytes(zipped(work))
optlab("grade", OTHER, "lab3.zip")
kept = ["course", "sheet.csv", "lab1.zip", "original.ipynb"]
subprocess.run(["tar", "cJf", "course-e6aed45.tar.xz", "--exclude=__pycache__", *kept], check=True)
