"""Writes course-69f7a08.tar.xz. Run it on commit 69f7a08 and Python 3.11, in an empty directory.

The course has two labs, an exercise of its own, a credit policy, a deadline and a synthetic class.
Marks come from a rubric, a CSV file and formgrader.
"""

import re
import shutil
import subprocess
from pathlib import Path

import nbformat
from nbgrader.api import Gradebook

import autograder
from autograder.authoring.sources import make_nbgrader_cell
from autograder.course import Course
from autograder.demo import PARTICIPANTS, Writer, moodle_download, moodle_worksheet
from autograder.labs import load_course_exercises
from autograder.marking.desk import Desk

LAB, OTHER_LAB = "lab1_gradient", "lab6_constraints"
SETTINGS = """\
c.Check.slip_share = 0.5
c.Check.book_url = "https://example.org/book"
c.ConfinedRun.seconds = 30
"""
MARKS = """\
student,question,points,comment
Synthetic Right,question_step_limit,2,"Good: $2/L$, with the reason."
Synthetic Pair One,question_step_limit,1.5,Nearly.
Synthetic Slip,question_ripples,0.5,Überlege noch einmal.
Synthetic Slips,gd,1.5,Raised on appeal.
"""


def run_optlab(*arguments):
    subprocess.run(["optlab", *arguments, "--course", "course"], check=True)


subprocess.run(["optlab", "init", "course"], check=True)
course = Course.open("course")
for lab in {*course.labs} - {LAB, OTHER_LAB}:
    for directory in (course.source(lab).parent, course.release(lab).parent):
        shutil.rmtree(directory)
    course.handout(lab).unlink()

guide = Path(autograder.__file__).parents[1].joinpath("docs/instructors.md").read_text("utf-8")
exercises = re.search(r"```python\n(# exercises.py.*?)```", guide, re.DOTALL)[1]
(course.root / "exercises.py").write_text(exercises, "utf-8")
source = nbformat.read(course.source(LAB), 4)
source.cells[-1:-1] = [
    make_nbgrader_cell(
        "heavy_ball", load_course_exercises(course.root)["heavy_ball"].source, solution=True
    ),
    make_nbgrader_cell("check_heavy_ball", "check(heavy_ball)", 3, locked=True),
]
nbformat.write(source, course.source(LAB))
course.config.write_text(course.config.read_text() + SETTINGS)
run_optlab("release")

Path("sheet.csv").write_bytes(moodle_worksheet(PARTICIPANTS))
for lab, download in {LAB: "lab1.zip", OTHER_LAB: "lab6.zip"}.items():
    Path(download).write_bytes(moodle_download(course, lab))
    run_optlab("grade", lab, download)
writer = Writer(course, LAB, seed=1)
answers = {"gd": "import absent_package\n" + writer.answers["gd"].replace("step *", "absent *")}
Path("import.ipynb").write_bytes(writer.notebook(["Synthetic Import"], answers))
run_optlab("grade", LAB, "import.ipynb", "--student", "synthetic_import")

desk = Desk(course, LAB, "marker 1")
question = desk.state()["questions"][0]
for item_count, group in enumerate(question["piles"], 1):
    items = [item["id"] for item in question["rubric"][:item_count]]
    mark = {"share": None, "items": items, "comment": f"By the rubric, group {item_count}."}
    change = {"cell": question["cell"], "key": group["key"], "seen": group["mark"], "mark": mark}
    assert desk.save([change]) == [{}]
Path("marks.csv").write_text(MARKS, "utf-8")
run_optlab("mark", LAB, "--import", "marks.csv")
with Gradebook(course.gradebook_url) as book:
    key = "question_scales", LAB, LAB, "Synthetic_Variants_102"
    grade = book.find_grade(*key)
    grade.manual_score, grade.extra_credit, grade.needs_manual_grade = 1, 0.25, False
    book.find_comment(*key).manual_comment = "Typed in formgrader."
    book.db.commit()

run_optlab("due", LAB, "2027-01-04 17:00 +00:00", "--penalty", "10")
for name in ("Synthetic Slip", "Synthetic Variants"):
    run_optlab("sent", LAB, name, "2027-01-06 09:00 +00:00")
run_optlab("extend", LAB, "Synthetic Variants", "1")
run_optlab("student", "remove", "Synthetic Blank", "--lab", OTHER_LAB)
for lab in (LAB, OTHER_LAB):
    run_optlab("export", lab, "sheet.csv", "--partial")
run_optlab("totals")

excluded = ["--exclude=__pycache__", "--exclude=*feedback*.zip", "--exclude=.marking-token"]
kept = ["course", "sheet.csv", "lab1.zip", "lab6.zip"]
subprocess.run(["tar", "cJf", "course-69f7a08.tar.xz", *excluded, *kept], check=True)
