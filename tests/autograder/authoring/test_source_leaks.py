"""`optlab release` rejects mistyped markers, and copies of an answer outside its cell."""

import tarfile
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_raw_cell

from autograder.authoring import release_course
from autograder.authoring.sources import make_nbgrader_cell, write_sources
from autograder.authoring.validation import validate_sources
from autograder.common.files import write_files
from autograder.course import Course, CourseError
from autograder.labs import EXERCISES

STORED_COURSES = sorted(Path(__file__).parents[1].glob("migrations/course-*.tar.xz"))
SQUARE = "def square(x):\n    ### BEGIN SOLUTION\n    return x * x\n    ### END SOLUTION"
MEAN_LINES = "total = sum(values)\ncount = len(values)\nmean = total / count"
PROSE = "The step is too long for the steep direction. The iterates therefore oscillate and grow."


def write_course(directory, *extra_cells, settings=""):
    hidden_test = "### BEGIN HIDDEN TESTS\nassert square(-7) == 49\n### END HIDDEN TESTS"
    cells = [
        make_nbgrader_cell("square", SQUARE, solution=True),
        make_nbgrader_cell("test_square", f"assert square(3) == 9\n{hidden_test}", 1, locked=True),
        make_nbgrader_cell("mean", MEAN_LINES, solution=True),
        make_nbgrader_cell("why", PROSE, 1, cell_factory=new_markdown_cell, solution=True),
    ]
    notebook = nbformat.writes(new_notebook(cells=[*cells, *extra_cells]))
    files = {"source/lab/lab.ipynb": notebook.encode(), "nbgrader_config.py": settings.encode()}
    write_files(directory, files)
    return Course(directory)


def make_test_cell(source):
    return make_nbgrader_cell("test_more", source, 1, locked=True)


def test_release_rejects_mistyped_marker(tmp_path):
    cell = make_test_cell("### BEGIN HIDDEN TEST\nassert square(2) == 4\n### END HIDDEN TEST")
    course = write_course(tmp_path, cell)
    with pytest.raises(CourseError, match=r"cell 5.*'### BEGIN HIDDEN TEST'.*'BEGIN HIDDEN TESTS'"):
        release_course(course)
    assert not (tmp_path / "handouts").exists()


@pytest.mark.parametrize(
    "line",
    [
        "### BEGIN HIDDEN TEST",
        "### BEGIN HIDDEN TEST for negative numbers",
        "# begin hidden tests",
        "### Begin Hidden Tests: edge cases",
        "### BEGIN  HIDDEN TESTS",
        "### BEGIN\N{NO-BREAK SPACE}HIDDEN TESTS",
        "### BEGIN_HIDDEN_TESTS",
        "### BEGINHIDDENTESTS",
        "### BEGIN HIDEN TESTS",
        "### BEGNI HIDDEN TESTS",
        "### START HIDDEN TESTS",
        "### HIDDEN TESTS BEGIN",
        "### BEGIN HIDDEN",
        "### END HIDDEN TEST",
        "### END HIDDEN TESTS",
        "    ### BEGIN SOLUTOIN",
        "y = 1  # BEGIN SOLUTON",
        "### BEGIN SOLN",
        "### END SOLUTION",
        "### AUTO TEST square(2)",
        "### autotest square(2)",
        "### HASH AUTOTEST square(2)",
    ],
)
def test_invalid_marker_in_code(tmp_path, line):
    with pytest.raises(CourseError, match=r"cell 5 \(test_more\) has .* on line 2"):
        validate_sources(write_course(tmp_path, make_test_cell(f"pass\n{line}")), ())


@pytest.mark.parametrize(
    "line",
    [
        "=== BEGIN MARKING SCHEME ===",
        "=== BEGIN MARKSCHEME ===",
        "=== begin solution ===",
        "<!-- BEGIN MARK SCHEMA -->",
        "BEGIN **SOLUTION**",
        "=== END MARK SCHEME ===",
    ],
)
def test_invalid_marker_in_markdown(tmp_path, line):
    with pytest.raises(CourseError, match=r"cell 5 has .* on line 1"):
        validate_sources(write_course(tmp_path, new_markdown_cell(line)), ())


def test_configured_markers_are_expected(tmp_path):
    settings = "c.ClearHiddenTests.begin_test_delimeter = 'BEGIN HIDDEN TEST'\n"
    cell = make_test_cell("### BEGIN HIDDEN TEST\nassert square(2) == 4\n### END HIDDEN TESTS")
    validate_sources(write_course(tmp_path, cell, settings=settings), ())
    settings = "c.ClearHiddenTests.begin_test_delimeter = 'SECRET'\n"
    with pytest.raises(CourseError, match=r"'### BEGIN HIDDEN TESTS'.*'SECRET'"):
        validate_sources(write_course(tmp_path, settings=settings), ())


@pytest.mark.parametrize(
    ("cell", "grade_id"),
    [
        (new_code_cell("def square(x):\n    return x*x\n\nsquare(4)"), "square"),
        (new_code_cell("# def square(x):\n#     return x * x"), "square"),
        (new_code_cell("def square(n):\n    return n**2"), "square"),
        (new_code_cell("def draft(n):\n    '''Try it.'''\n    return n * n"), "square"),
        (new_markdown_cell("```python\ndef square(x):\n    return x * x\n```"), "square"),
        (new_code_cell("total = sum(values)  # first\nmean = total / count"), "mean"),
        (new_code_cell("draft = lambda n: n * n"), "square"),
        (new_raw_cell(MEAN_LINES), "mean"),
        (new_code_cell("assert square(-7) == 49"), "test_square"),
        (new_markdown_cell("Draft: " + PROSE.replace(" steep ", "\n*steep* ")), "why"),
    ],
)
def test_copy_of_answer_is_rejected(tmp_path, cell, grade_id):
    with pytest.raises(CourseError, match=f"cell 5 would show students .* of {grade_id}\\."):
        validate_sources(write_course(tmp_path, cell), ())


def test_copy_of_short_assignment_is_rejected(tmp_path):
    source = "grid = range(9)\n### BEGIN SOLUTION\nn = len(grid)\n### END SOLUTION"
    cells = [make_nbgrader_cell("n", source, solution=True), new_code_cell("n = len(grid)")]
    with pytest.raises(CourseError, match=r"cell 6 would show students .* of n\."):
        validate_sources(write_course(tmp_path, *cells), ())


def test_ordinary_cells_are_accepted(tmp_path):
    comments = [
        "# HIDDEN TESTS",
        "# hidden tests follow",
        "### SOLUTION",
        "# YOUR SOLUTION HERE",
        "# find solution",
        "# BEGIN SIMULATION",
        "### BEGIN VISIBLE TESTS",
        "### AUTOGRADED TEST",
        "x = 0  # start solution",
        "begin_solution = 1",
    ]
    cells = [
        new_code_cell("\n".join(comments)),
        new_markdown_cell("### Solution\n## Mark scheme\nBegin your solution below."),
        new_markdown_cell("Write `square(x)`, which must return x * x."),
        new_code_cell("count = len(values)\nprint(square(4))\nassert square(3) == 9"),
        new_code_cell("def double(x):\n    return x + x"),
        make_nbgrader_cell("given", "def square(x):\n    return x * x", locked=True),
        make_test_cell("### AUTOTEST square(2)\n### HASHED AUTOTEST square(5)"),
    ]
    validate_sources(write_course(tmp_path, *cells), ())


def test_shipped_labs_are_accepted(tmp_path):
    course = write_course(tmp_path)
    write_sources(tmp_path / "source")
    validate_sources(course, EXERCISES)


@pytest.mark.parametrize("archive_path", STORED_COURSES, ids=lambda path: path.name)
def test_stored_labs_are_accepted(tmp_path, archive_path):
    with tarfile.open(archive_path) as archive:
        sources = [member for member in archive if member.name.startswith("course/source/")]
        archive.extractall(tmp_path, sources)
    course = write_course(tmp_path / "course")
    assert len(course.labs) == 3
    validate_sources(course, {*EXERCISES, "heavy_ball"})
