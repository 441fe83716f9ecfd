"""`optlab init` and `optlab release`."""

import ast
import base64
import errno
import gzip
import io
import shutil
import subprocess
import sys
import zipfile

import matplotlib
import nbformat
import pytest
from authoring_helpers import LAB, edit_notebook, find_cell, keep_first_lab, snapshot_directory
from click.testing import CliRunner
from matplotlib.figure import Figure
from nbconvert import HTMLExporter, MarkdownExporter
from nbgrader.api import Gradebook

from autograder.authoring import init_course, initialise, release_course
from autograder.cli import main
from autograder.common.files import build_zip, write_files
from autograder.course import Course, CourseError
from autograder.exercises.model_answers import format_signature
from autograder.grading.batch import grade_lab

QUESTION = "question_ripples"


@pytest.fixture
def course(course):
    return keep_first_lab(course)


def test_cli_imports_heavy_modules_lazily():
    code = "import sys, autograder.cli; print({'numpy', 'nbformat', 'traitlets'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("command", ["init", "demo"])
@pytest.mark.parametrize("relative_path", [".", "source", "gradebook.db"])
def test_init_and_demo_reject_used_path(course, command, relative_path):
    before = snapshot_directory(course.root)
    result = CliRunner().invoke(main, [command, str(course.root / relative_path)])
    assert result.exit_code == 1
    assert f"Error: {course.root / relative_path} is " in result.output
    assert snapshot_directory(course.root) == before


@pytest.mark.parametrize("exists", [False, True])
def test_failed_init_leaves_no_files(tmp_path, monkeypatch, exists):
    def raise_disk_full(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    course_directory = tmp_path / "course"
    if exists:
        (course_directory / ".git").mkdir(parents=True)
    before = list(tmp_path.rglob("*"))
    monkeypatch.setattr(initialise, "release_course", raise_disk_full)
    result = CliRunner().invoke(main, ["init", str(course_directory)], catch_exceptions=False)
    assert (result.exit_code, "No space left on device. Make room" in result.output) == (1, True)
    assert list(tmp_path.rglob("*")) == before


def test_commands_reject_unknown_course_or_lab(course, tmp_path):
    for arguments, message in [
        (["release", "--course", tmp_path], "not a course directory"),
        (["grade", "lab9", "--course", course.root], f"It has {LAB}"),
    ]:
        result = CliRunner().invoke(main, list(map(str, arguments)))
        assert (result.exit_code, message in result.output) == (1, True)


def test_release_keeps_cases_and_adds_instructor_files(course):
    for path in (course.cases_directory / "gd.json", course.public_cases_directory / "gd.json"):
        path.write_text(path.read_text() + " ")
    (course.get_source_path(LAB).parent / "data.csv").write_text("1,2")
    (course.get_handout_path(LAB).parent / "slides.pdf").write_text("mine")
    cases_before = snapshot_directory(course.cases_directory)
    assert release_course(course) == [f"{LAB}: the hand-out also contains data.csv."]
    assert snapshot_directory(course.cases_directory) == cases_before
    assert (course.get_handout_path(LAB).parent / "slides.pdf").exists()
    archive = zipfile.ZipFile(course.get_handout_path(LAB))
    assert archive.read("labsolvers/checking/public/gd.json").endswith(b" ")
    assert archive.read("data.csv") == b"1,2"
    assert not any("secret" in name for name in archive.namelist())


def test_release_in_path_with_special_characters(course):
    name = "Été [2027] 100%20" if sys.platform == "win32" else "Été [2027] 100%20?"
    moved = Course(course.root.rename(course.root.with_name(name)))
    with edit_notebook(moved.get_source_path(LAB)) as notebook:
        find_cell(notebook, "check_gd").metadata.nbgrader.points = 3
    release_course(moved)
    assert list(moved.root.parent.iterdir()) == [moved.root]
    with Gradebook(moved.gradebook_url) as gradebook:
        assert gradebook.find_assignment(LAB).max_score == 20


def make_source_edit(cell_id, old, new):
    def edit_source(notebook):
        cell = find_cell(notebook, cell_id)
        cell.source = cell.source.replace(old, new)

    return edit_source


@pytest.mark.parametrize(
    ("edit_source", "message"),
    [
        (make_source_edit("gd", "# END SOLUTION", ""), "no END SOLUTION"),
        (make_source_edit("check_gd", "gd", "agd"), r"must contain only check\(gd\)"),
        (make_source_edit(QUESTION, "**Marking", "END SOLUTION\n**Marking"), "marking guide"),
        (
            lambda notebook: find_cell(notebook, QUESTION).metadata.clear(),
            "not marked as an answer",
        ),
        (lambda notebook: notebook.cells.remove(find_cell(notebook, "gd")), "no answer cell"),
        (
            lambda notebook: find_cell(notebook, "check_gd").metadata.nbgrader.pop("points"),
            "check_gd",
        ),
        (
            lambda notebook: find_cell(notebook, "setup").metadata.nbgrader.update(grade_id="gd"),
            "Duplicate.*gd",
        ),
    ],
)
def test_release_rejects_invalid_source(course, edit_source, message):
    with edit_notebook(course.get_source_path(LAB)) as notebook:
        edit_source(notebook)
    before = snapshot_directory(course.root)
    with pytest.raises(CourseError, match=f"(?s)source/{LAB}.*{message}"):
        release_course(course)
    assert snapshot_directory(course.root) == before


def test_release_rejects_corrupt_or_extra_notebook(course):
    shutil.copy(course.get_source_path(LAB), course.get_source_path(LAB).with_stem("backup"))
    course.get_source_path(LAB).write_text('{"cells": [')
    with pytest.raises(CourseError, match=r"(?s)backup.ipynb: a lab is one.*not a notebook"):
        release_course(course)


@pytest.mark.filterwarnings("ignore:Object of type .* not in session")  # nbgrader's add_submission
def test_release_preserves_existing_grades(course):
    with Gradebook(course.gradebook_url) as gradebook:
        gradebook.add_student("synthetic")
        gradebook.add_submission(LAB, "synthetic")
        gradebook.find_grade("check_gd", LAB, LAB, "synthetic").auto_score = 2
        gradebook.find_grade(QUESTION, LAB, LAB, "synthetic").manual_score = 1.5
        gradebook.find_comment(QUESTION, LAB, LAB, "synthetic").manual_comment = "Nearly."
        gradebook.db.commit()
    original = nbformat.read(course.get_source_path(LAB), 4)

    def release_and_read_grades():
        notes = release_course(course)
        assert f"optlab grade {LAB}" in notes[-1]
        with Gradebook(course.gradebook_url) as gradebook:
            submission = gradebook.find_submission_notebook(LAB, LAB, "synthetic")
            comments = [row.comment for row in submission.comments if row.comment]
            return submission.score, submission.max_score, comments

    for points, score in [(4, 2 + 3), (0, 2), (2, 2 + 1.5)]:
        with edit_notebook(course.get_source_path(LAB)) as notebook:
            find_cell(notebook, QUESTION).metadata.nbgrader.points = points
        assert release_and_read_grades() == (score, 17 + points, ["Nearly."])

    with edit_notebook(course.get_source_path(LAB)) as notebook:
        notebook.cells.remove(find_cell(notebook, QUESTION))
        find_cell(notebook, "check_gd").metadata.nbgrader.points = 5
    assert release_and_read_grades() == (5, 20, [])

    nbformat.write(original, course.get_source_path(LAB))
    assert release_and_read_grades() == (3.5, 19, ["Nearly."])


@pytest.mark.parametrize("rename_index", [0, 2])  # before the first and the last rename
def test_init_recovers_from_killed_run(tmp_path, rename_index):
    script = (
        "import itertools, os, pathlib, sys\n"
        "from autograder.authoring import initialise\n"
        "initialise.release_course = lambda *a, **k: None\n"
        "calls, rename = itertools.count(), pathlib.Path.rename\n"
        f"is_killed = lambda: next(calls) == {rename_index}\n"
        "pathlib.Path.rename = lambda *a: os._exit(9) if is_killed() else rename(*a)\n"
        "initialise.init_course(sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path], check=False).returncode == 9
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(initialise, "release_course", lambda *arguments, **options: None)
        init_course(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["nbgrader_config.py", "source"]


def render_pdf(text):
    figure, pdf = Figure(), io.BytesIO()
    figure.text(0, 0, text, fontsize=4, parse_math=False)
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(pdf, format="pdf")
    return pdf.getvalue()


def test_release_excludes_leaking_files(course):
    with edit_notebook(course.get_source_path(LAB)) as notebook:
        answer, title = find_cell(notebook, QUESTION), notebook.cells[0]
        links = "![](attachment:a.png) ![](sketch.png) [more](ey.docx) ![](y.png)"
        answer.source = answer.source.replace("**Model answer.**", f"**Model answer.** {links}")
        answer.attachments = {"a.png": {"image/png": "c2VjcmV0"}}
        title.source += "\n![](valley.png)"
    source, agd = course.get_source_path(LAB).read_bytes(), find_cell(notebook, "agd").source
    answer_text = "\n".join(line for line in agd.splitlines() if "SOLUTION" not in line)
    leaking_files = {
        "export.html": HTMLExporter().from_notebook_node(notebook)[0].encode(),
        "export.md": MarkdownExporter().from_notebook_node(notebook)[0].encode(),
        f"{LAB}.ipynb.bak": source,
        "old/notes.txt": answer_text.encode("utf-16"),
        "tidy.py": b"x -= step * problem.grad(x)\n" + answer_text.encode(),
        "backup.zip": build_zip({"a.gz": gzip.compress(source)}),
        "slides.pdf": render_pdf(answer_text),
        f"{LAB}_files/{LAB}_9_0.png": b"a figure",
        "ey.docx": b"the model's notes",
        "y.png": b"named like the end of another",
        "sketch.png": b"the model's picture",
    }
    safe_files = {
        f"{LAB}.csv": b"1,2",
        "helpers.py": b"import numpy as np\nfor j in range(len(x)):\n    n, d = data.A.shape",
        "reading.pdf": render_pdf("Read chapter 3 before the lab."),
        "valley.png": b"a valley",
    }
    write_files(course.get_source_path(LAB).parent, leaking_files | safe_files)
    *exclusion_notes, inclusion_note = release_course(course)
    archive = zipfile.ZipFile(course.get_handout_path(LAB))
    names = {name for name in archive.namelist() if not name.startswith("labsolvers/")}
    assert names == {*safe_files, f"{LAB}.ipynb", "requirements.txt"}
    assert b"c2VjcmV0" not in archive.read(f"{LAB}.ipynb")
    assert [note.split()[2] for note in exclusion_notes] == sorted(leaking_files)
    assert inclusion_note.endswith(", ".join(sorted(safe_files)) + ".")

    grade_lab(course, LAB, course.get_release_path(LAB), students=["synthetic"])
    assert base64.b64encode(b"a valley") in course.get_feedback_path("synthetic", LAB).read_bytes()


def test_release_rejects_failing_model_answer(course):
    (course.root / "exercises.py").write_text(
        "from autograder.exercises import Exercise\n"
        "from autograder.labs import EXERCISES\n"
        "old = EXERCISES['gd']\n"
        "new = Exercise('gd', old.cases, source=old.source.replace('step *', '0.5 * step *'))"
    )
    (course.cases_directory / "gd.json").unlink()
    before = snapshot_directory(course.root)
    with pytest.raises(CourseError, match="the model answer fails check_gd"):
        release_course(course)
    assert snapshot_directory(course.root) == before


def test_format_signature_keeps_all_parameter_kinds():
    source = "def f(a: int, /, b: int = 1, *more: int, c: float = 2, d=armijo, **rest) -> int: ..."
    assert format_signature(ast.parse(source).body[0]) == "def f(a, /, b=1, *more, c=2, d, **rest):"
